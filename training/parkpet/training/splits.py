"""Which scans train which model. Every split keeps a subject's scans together."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from parkpet.imaging.tracer import Tracer
from parkpet.method.decision import MEMBERS
from parkpet.method.diagnosis import PATTERNS, Diagnosis
from parkpet.method.errors import ParkpetError
from parkpet.training.cohort import Row, Split

# The DMI paper pre-trained on 398 of its 945 development patients.
_PRETRAINING_SHARE = 0.4
_HELD_OUT_SHARE = 0.15
_LEAST_PER_PATTERN = 10
_LEAST_CONTROLS = 3


def _places(rows: Sequence[Row], indices: Sequence[int], seed: int) -> dict[int, tuple[int, int]]:
    """For each scan, its subject's place in a shuffle of their class, and that class's size."""
    rng = np.random.default_rng(seed)
    places: dict[str, tuple[int, int]] = {}
    for diagnosis in Diagnosis:
        subjects = sorted({rows[i].subject for i in indices if rows[i].diagnosis is diagnosis})
        order = rng.permutation(len(subjects)).tolist()
        places |= {s: (place, len(order)) for s, place in zip(subjects, order, strict=True)}
    return {i: places[rows[i].subject] for i in indices}


def hold_out(
    rows: Sequence[Row], indices: Sequence[int], seed: int, share: float = _HELD_OUT_SHARE
) -> tuple[list[int], list[int]]:
    """The rest, and a share of each class's subjects (at least one)."""
    places = _places(rows, indices, seed)
    held = {i for i, (place, size) in places.items() if place < max(round(share * size), 1)}
    return [i for i in indices if i not in held], sorted(held)


@dataclass(frozen=True)
class Plan:
    """Indices into the cohort's rows."""

    gate: list[int]
    gate_held_out: list[int]
    pretraining: list[int]
    folds: list[list[int]]
    healthy_fdg: list[int]
    healthy_fdg_held_out: list[int]
    healthy_cft: list[int]


def _shortages(rows: Sequence[Row]) -> list[str]:
    subjects = Counter(key[:2] for key in {(r.tracer, r.diagnosis, r.subject) for r in rows})
    needs = {(Tracer.FDG, pattern): _LEAST_PER_PATTERN for pattern in PATTERNS}
    needs |= {(tracer, Diagnosis.HEALTHY): _LEAST_CONTROLS for tracer in Tracer}
    # A gate that has seen no other disease calls Alzheimer's parkinsonian.
    needs[Tracer.FDG, Diagnosis.OTHER] = _LEAST_CONTROLS
    shortages = [
        f"{subjects[tracer, diagnosis]} {diagnosis} subjects with {tracer.name} ({least} needed)"
        for (tracer, diagnosis), least in needs.items()
        if subjects[tracer, diagnosis] < least
    ]
    if any(row.split is Split.PRETRAIN and row.diagnosis in PATTERNS for row in rows):
        fdg = {(r.split, r.diagnosis, r.subject) for r in rows if r.tracer is Tracer.FDG}
        marked = Counter(key[:2] for key in fdg)
        shortages += [
            f"{marked[split, pattern]} {pattern} subjects in the {split} split ({least} needed)"
            for split, least in ((Split.PRETRAIN, 2), (Split.TRAIN, MEMBERS))
            for pattern in PATTERNS
            if marked[split, pattern] < least
        ]
    return shortages


def plan(rows: Sequence[Row], seed: int, refused: Collection[int] = ()) -> Plan:
    """Split a cohort. Rows in the test split, and refused ones, train nothing."""
    usable = [i for i, row in enumerate(rows) if row.split is not Split.TEST and i not in refused]
    if shortages := _shortages([rows[i] for i in usable]):
        raise ParkpetError("\n  ".join(["The cohort is too small to train on. It has", *shortages]))
    fdg = [i for i in usable if rows[i].tracer is Tracer.FDG]
    healthy = [i for i in usable if rows[i].diagnosis is Diagnosis.HEALTHY]
    patients = [i for i in fdg if rows[i].diagnosis in PATTERNS]
    pretraining = [i for i in patients if rows[i].split is Split.PRETRAIN]
    folded = [i for i in patients if rows[i].split is Split.TRAIN]
    if not pretraining:
        folded, pretraining = hold_out(rows, patients, seed, _PRETRAINING_SHARE)
    places = _places(rows, folded, seed)
    gate, gate_held_out = hold_out(rows, fdg, seed)
    healthy_fdg, held_out = hold_out(rows, sorted(set(healthy) & set(fdg)), seed)
    unseen = {rows[i].subject for i in held_out}
    return Plan(
        gate=gate,
        gate_held_out=gate_held_out,
        pretraining=pretraining,
        folds=[[i for i in folded if places[i][0] % MEMBERS == fold] for fold in range(MEMBERS)],
        healthy_fdg=healthy_fdg,
        healthy_fdg_held_out=held_out,
        healthy_cft=[
            i for i in healthy if rows[i].tracer is Tracer.CFT and rows[i].subject not in unseen
        ],
    )
