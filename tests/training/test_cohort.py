from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from parkpet.imaging.tracer import Tracer
from parkpet.method.diagnosis import PATTERNS, Diagnosis
from parkpet.method.errors import ParkpetError
from parkpet.training.cohort import Row, Split, read_cohort
from parkpet.training.splits import plan

CLEAN = "scan,subject,diagnosis,tracer\na.nii,s1,IPD,fdg\nb.nii,s2,healthy,cft\n"


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    folder = tmp_path_factory.mktemp("table")
    for name in ("a.nii", "b.nii"):
        (folder / name).touch()
    return folder / "cohort.csv"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        "Our cohort, 2026\n\n" + CLEAN.replace("\n", "\n,,,\n"),
        'Diagnosis,Note,Subject,Scan,TRACER\nipd,"a, b",S1,.\\a.nii,\nHealthy,,s2,b.nii,CFT',
    ],
)
def test_a_table_as_people_save_it_gives_the_same_rows(table, text):
    table.write_bytes(text.encode())
    rows = [(row.scan.name, row.subject, row.diagnosis, row.tracer) for row in read_cohort(table)]
    assert rows == [("a.nii", "s1", "IPD", "fdg"), ("b.nii", "s2", "healthy", "cft")]


def test_every_problem_is_reported_by_line_and_without_its_content(table):
    table.write_text(CLEAN + "MARKER.nii,MARKER,PSP\na.nii,s1,MSA\nb.nii,s3,MARKER\nb.nii,,PSP\n")
    with pytest.raises(ParkpetError) as caught:
        read_cohort(table)
    message = str(caught.value)
    assert "MARKER" not in message
    for where in ("4, scan", "5, scan", "5, diagnosis", "6, diagnosis", "7, subject"):
        assert f"line {where}:" in message


def test_an_unclosed_quote_does_not_swallow_rows(table):
    table.write_text('scan,subject,diagnosis,note\na.nii,s1,IPD,"oops\nb.nii,s2,MSA,\n')
    with pytest.raises(ParkpetError, match="from line 2"):
        read_cohort(table)


@given(st.binary(max_size=60) | st.text(max_size=60).map(lambda text: (CLEAN + text).encode()))
def test_any_file_gives_rows_or_a_message(table, content):
    table.write_bytes(content)
    try:
        rows = read_cohort(table)
    except ParkpetError as error:
        assert str(table) in str(error)  # noqa: PT017
    else:
        assert all(row.scan.exists() for row in rows)


def cohort(subjects, visits=1, split=lambda number: Split.TRAIN):
    return [
        Row(line=0, scan=Path(), subject=f"{d}{n}", diagnosis=d, tracer=tracer, split=split(n))
        for d in Diagnosis
        for n in range(subjects)
        for tracer in [*[Tracer.FDG] * (1 + n % visits), Tracer.CFT]
    ]


@given(st.integers(10, 30), st.integers(1, 3), st.integers(0, 1000))
def test_no_subject_is_on_both_sides_of_a_split(subjects, visits, seed):
    rows = cohort(subjects, visits)
    split = plan(rows, seed)
    for groups in (
        [split.gate, split.gate_held_out],
        [split.pretraining, *split.folds],
        [split.healthy_fdg + split.healthy_cft, split.healthy_fdg_held_out],
    ):
        people = [{rows[i].subject for i in group} for group in groups]
        assert sum(map(len, people)) == len(set.union(*people))
    assert all({rows[i].diagnosis for i in fold} == set(PATTERNS) for fold in split.folds)
    assert {rows[i].diagnosis for i in split.healthy_fdg + split.healthy_cft} == {"healthy"}


def test_the_split_column_is_obeyed():
    rows = cohort(30, split=lambda number: list(Split)[number % 3])
    split = plan(rows, 0)
    assert {rows[i].split for i in split.pretraining} == {Split.PRETRAIN}
    assert {rows[i].split for fold in split.folds for i in fold} == {Split.TRAIN}
    others = split.gate + split.gate_held_out + split.healthy_fdg + split.healthy_cft
    assert Split.TEST not in {rows[i].split for i in others}


def test_a_small_cohort_is_told_what_it_lacks():
    with pytest.raises(ParkpetError, match=r"9 PSP subjects with FDG \(10 needed\)"):
        plan(cohort(9), 0)
