"""No subject is scored by a model or a cut-off that saw it."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit

from parkpet.imaging.tracer import Tracer
from parkpet.method.diagnosis import PATTERNS, Diagnosis
from parkpet.method.presets import PAPER, Schedule
from parkpet.training import needs
from parkpet.training.cohort import Row, Split
from parkpet.training.cutoffs import best_cutoff, crossed, probability_cutoff, smooth_cutoff
from parkpet.training.dmi import new_network, pattern_labels, pattern_task, train_members
from parkpet.training.gaps import filled
from parkpet.training.loop import Loop
from parkpet.training.scoresheet import scorable
from parkpet.training.splits import first_visits, plan, select, trainable
from tests.tiny import QUIET


def cohort(subjects, visits=1, split=lambda number: Split.TRAIN, name=""):
    return [
        Row(line=0, scan=Path(), subject=f"{name}{d}{n}", diagnosis=d, tracer=t, split=split(n))
        for d in Diagnosis
        for n in range(subjects)
        for t in [*[Tracer.FDG] * (1 + n % visits), Tracer.CFT]
    ]


@given(st.integers(10, 30), st.integers(1, 3), st.integers(0, 1000), st.booleans())
def test_no_subject_is_on_both_sides_of_a_split(subjects, visits, seed, pretrain):
    rows = cohort(subjects, visits)
    split = plan(rows, trainable(rows), seed, pretrain)
    healthy = split.healthy[Tracer.FDG] + split.healthy[Tracer.CFT]
    for groups in (
        [split.gate, split.gate_held_out],
        [split.pretraining, *split.folds],
        *([split.tuning(number), fold] for number, fold in enumerate(split.folds)),
        [healthy, split.healthy_held_out],
    ):
        people = [{rows[i].subject for i in group} for group in groups]
        assert sum(map(len, people)) == len(set.union(*people))
    assert all({rows[i].diagnosis for i in fold} == set(PATTERNS) for fold in split.folds)
    assert {rows[i].diagnosis for i in healthy} == {"healthy"}


def test_the_split_column_is_obeyed():
    rows = cohort(30, split=lambda number: list(Split)[number % 3])
    split = plan(rows, trainable(rows), 0)
    assert {rows[i].split for i in split.pretraining} == {Split.PRETRAIN}
    assert {rows[i].split for fold in split.folds for i in fold} == {Split.TRAIN}
    others = split.gate + split.gate_held_out + split.healthy[Tracer.CFT]
    assert Split.TEST not in {rows[i].split for i in others}


def test_a_subjects_earliest_visit_stands_for_them():
    rows = [row.model_copy(update={"visit": v}) for row in cohort(1)[:1] for v in (2, 0, 1)]
    assert first_visits(rows, range(3)) == [1]


def test_a_shortage_counts_subjects_outside_the_test_split():
    rows = cohort(14, visits=2, split=lambda number: Split.TEST if number < 5 else Split.TRAIN)
    assert set(needs.unmet(rows).values()) == {9}
    assert "Only 9 PSP subjects with FDG to train on: 10 are needed" in needs.shortages(rows)[2]
    assert not needs.shortages(cohort(14))


@pytest.mark.parametrize(
    ("gap", "gate", "members", "fdg", "cft"),
    [
        (needs.HEALTHY_CFT, False, False, False, True),
        (needs.OTHER, True, False, False, False),
        (needs.HEALTHY_FDG, True, False, True, False),
        (needs.PATIENTS[2], True, True, False, False),
    ],
)
def test_stand_ins_join_every_class_of_the_models_that_lack_something(gap, gate, members, fdg, cft):
    own = cohort(12)
    rows = own + cohort(3, name="simulated")
    extra = range(len(own), len(rows))
    split = filled(plan(own, trainable(own), 0), [gap], rows, extra)

    def classes(scans):
        return {rows[i].diagnosis for i in scans if i in extra}

    assert classes(split.gate) == (set(Diagnosis) if gate else set())
    assert classes(split.tuning(0)) == (set(PATTERNS) if members else set())
    assert [bool(classes(split.healthy[tracer])) for tracer in Tracer] == [fdg, cft]
    folded = [index for fold in split.folds for index in fold]
    assert not classes(split.gate_held_out + split.healthy_held_out + folded)


def test_only_real_scans_of_subjects_new_to_the_starting_models_are_scored():
    rows = cohort(2)[:6]
    facts = {i: SimpleNamespace(simulated=i == 5, fingerprint=str(i)) for i in range(6)}
    assert scorable(SimpleNamespace(rows=rows, facts=facts), seen={"1"}) == [2, 3, 4]


@given(st.integers(0, 1000))
def test_a_folds_scores_do_not_move_its_own_cutoff(seed):
    rng = np.random.default_rng(seed)
    positive, folds = [n % 2 == 0 for n in range(60)], np.arange(60).reshape(5, 12).tolist()
    scores = dict(enumerate(rng.random(60)))
    before = crossed(scores, positive, folds, best_cutoff)
    after = crossed(scores | dict(enumerate(rng.random(12))), positive, folds, best_cutoff)
    assert all(before[index] == after[index] for index in folds[0])


def test_a_handful_of_scans_does_not_set_a_cutoff():
    positive = [n % 2 == 0 for n in range(20)]
    scores = {n: 0.2 if positive[n] else 0.1 for n in range(20)}
    assert probability_cutoff(scores, positive) == pytest.approx(0.15)
    del scores[0]
    assert probability_cutoff(scores, positive) == 0.5


SCHEDULE = Schedule(steps=60, batch=18, learning_rate=0.01)
SMALL = PAPER.classifiers.but(
    input=PAPER.classifiers.input.model_copy(update={"shape": (6, 6, 6)}),
    design=PAPER.classifiers.design.but(widths=(16,), pool=False, dropout=0, weighted_average=True),
    pretraining=SCHEDULE,
    fold=SCHEDULE,
    patience_epochs=None,
)


def twins(shuffled):
    """Two equal scans a subject, so that a subject on both sides of a split would be recognised."""
    rng = np.random.default_rng(0)
    truth = np.arange(120) % 3
    scans = rng.normal(size=(120, 1, 6, 6, 6)) + rng.normal(size=(3, 1, 6, 6, 6))[truth]
    labels = rng.permutation(truth) if shuffled else truth
    rows = [
        Row(line=0, scan=Path(), subject=str(n // 2), diagnosis=PATTERNS[labels[n // 2]])
        for n in range(240)
    ]
    return SimpleNamespace(rows=rows, inputs=lambda _, indices: scans[np.array(indices) // 2])


@pytest.mark.parametrize(("shuffled", "least", "most"), [(False, 0.9, 1), (True, 0.19, 0.48)])
def test_shuffled_labels_give_chance(tmp_path, shuffled, least, most):
    data, loop = twins(shuffled), Loop(tmp_path, 0, torch.device("cpu"), QUIET)
    _, indices = train_members(data, plan(data.rows, range(240), 0), SMALL, loop)
    labels = pattern_labels(data.rows)
    assert least <= np.mean([own.argmax() == labels[i] for i, own in indices.items()]) <= most


def test_an_early_stop_watches_only_the_training_scans(tmp_path):
    data, read = twins(shuffled=True), set()

    def inputs(indices):
        read.update(indices)
        return data.inputs(None, indices)

    recipe = SMALL.but(patience_epochs=2)
    task = pattern_task(data.rows, inputs, recipe, Loop(tmp_path, 0, torch.device("cpu"), QUIET))
    scans = select(data.rows, range(100), *PATTERNS)
    task.fit(new_network(task, recipe, 3, "fold", scans), "fold", scans, SCHEDULE.scaled(10))
    assert read <= set(scans)
    assert torch.load(tmp_path / "fold.pt")["step"] < 600


def test_the_smoothed_cutoff_strays_less_from_where_two_classes_cross():
    positive = [True, False] * 300
    errors = {best_cutoff: [], smooth_cutoff: []}
    for seed in range(20):
        logits = np.random.default_rng(seed).normal(np.where(positive, 3.5, -1.5), 2)
        for choose, own in errors.items():
            own.append(logit(choose(dict(enumerate(expit(logits))), positive)) - 1)
    raw, smoothed = (np.abs(own).mean() for own in errors.values())
    assert smoothed < min(0.7 * raw, 0.2)
