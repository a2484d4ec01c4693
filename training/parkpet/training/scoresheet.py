"""Collects what the models make of subjects that they never saw, and picks the cut-offs."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from parkpet.imaging.inputs import InputSpec
from parkpet.imaging.regions import Region
from parkpet.imaging.volume import Floats
from parkpet.method.clinical import Clinical
from parkpet.method.decision import Gate
from parkpet.method.diagnosis import PATTERNS, Diagnosis
from parkpet.method.fusion import Fusion
from parkpet.training.cutoffs import crossed, probability_cutoff, smooth_cutoff
from parkpet.training.dataset import Dataset
from parkpet.training.dmi import pattern_labels
from parkpet.training.evaluation.scored import LEAST_SCORED, Probabilities, Scored
from parkpet.training.regression import regress
from parkpet.training.splits import Plan, apart_from, in_folds

_CUTOFF_FOLDS = 6


def scorable(data: Dataset, seen: Collection[str] = ()) -> list[int]:
    """Real scans, if there are any, of subjects whom the starting models did not see."""
    is_any_real = not all(facts.simulated for facts in data.facts.values())
    kept = [i for i, facts in data.facts.items() if not (is_any_real and facts.simulated)]
    return apart_from(data.rows, kept, [i for i, f in data.facts.items() if f.fingerprint in seen])


def by_pattern(values: Floats) -> Probabilities:
    return dict(zip(PATTERNS, values.tolist(), strict=True))


class Scoresheet:
    """Scores of any scan outside `allowed` are dropped, and choose no cut-off."""

    def __init__(self, data: Dataset, spec: InputSpec, allowed: Collection[int]) -> None:
        self._data, self._spec, self._allowed = data, spec, frozenset(allowed)
        self._scans: dict[int, Scored] = {}

    @property
    def scored(self) -> list[Scored]:
        return [self._scans[index] for index in sorted(self._scans)]

    def note(self, field: str, values: Mapping[int, Any]) -> None:
        for index, value in self._kept(values).items():
            scan = self._scans.get(index) or self._blank(index)
            self._scans[index] = replace(scan, **{field: value})

    def _blank(self, index: int) -> Scored:
        ratios = self._data.uptake(self._spec, [index])[0].mean(axis=1).tolist()
        uptake = {r: ratio for r, ratio in zip(Region, ratios, strict=True) if np.isfinite(ratio)}
        return Scored(self._data.rows[index], self._data.facts[index].simulated, uptake=uptake)

    def _kept(self, values: Mapping[int, Any]) -> dict[int, Any]:
        return {index: value for index, value in values.items() if index in self._allowed}

    def _is(self, *diagnoses: Diagnosis) -> list[bool]:
        return [row.diagnosis in diagnoses for row in self._data.rows]

    def note_binary(self, field: str, probabilities: Mapping[int, float]) -> float:
        """Note probabilities of parkinsonism, and return the threshold to serve."""
        scores, positive = self._kept(probabilities), self._is(*PATTERNS)
        folds = in_folds(self._data.rows, list(scores), 0, _CUTOFF_FOLDS)
        choose = partial(probability_cutoff, choose=smooth_cutoff)
        cutoffs = crossed(scores, positive, folds, choose)
        self.note(field, {index: Gate(score, cutoffs[index]) for index, score in scores.items()})
        return choose(scores, positive)

    def plain_gate(self, plan: Plan, scans: Sequence[int]) -> dict[int, float]:
        plain = regress(self._data, self._spec, plan.gate, scans)
        return {index: sum(own.get(p, 0) for p in PATTERNS) for index, own in plain.items()}

    def note_gate(self, plan: Plan, probabilities: Mapping[int, float]) -> float:
        self.note_binary("plain_gate", self.plain_gate(plan, plan.gate_held_out))
        return self.note_binary("gate", probabilities)

    def note_indices(self, plan: Plan, indices: Mapping[int, Floats]) -> Probabilities:
        """Note out-of-fold indices, and return the cut-offs to serve."""
        named = {index: by_pattern(own) for index, own in self._kept(indices).items()}
        scores = {p: {index: own[p] for index, own in named.items()} for p in PATTERNS}
        cutoffs = {p: crossed(scores[p], self._is(p), plan.folds) for p in PATTERNS}
        self.note("indices", named)
        self.note("cutoffs", {i: {p: cutoffs[p][i] for p in PATTERNS} for i in named})
        for number, fold in enumerate(plan.folds):
            training = sorted({*plan.pretraining, *plan.tuning(number)})
            self.note("fold", dict.fromkeys(fold, number + 1))
            self.note("plain_indices", regress(self._data, self._spec, training, fold))
        return {p: probability_cutoff(scores[p], self._is(p)) for p in PATTERNS}

    def note_fusion(self, plan: Plan, indices: Mapping[int, Floats]) -> Fusion | None:
        """The fusion to serve, if enough patients of each class have a clinical feature."""
        rows, kept = self._data.rows, self._kept(indices)
        known = {(r.diagnosis, r.subject) for i in kept if (r := rows[i]).clinical != Clinical()}
        if min(sum(diagnosis is p for diagnosis, _ in known) for p in PATTERNS) < LEAST_SCORED:
            return None

        def fit(scans: Sequence[int]) -> Fusion:
            own, labels = [rows[i] for i in scans], pattern_labels(rows)[scans]
            return Fusion.fit(np.stack([kept[i] for i in scans]), [r.clinical for r in own], labels)

        for fold in plan.folds:
            others = [index for index in kept if index not in fold]
            self.note_fused(fit(others), {index: kept[index] for index in fold if index in kept})
        return fit(list(kept))

    def note_fused(self, fusion: Fusion, indices: Mapping[int, Floats]) -> None:
        if indices:
            clinical = [self._data.rows[index].clinical for index in indices]
            fused = fusion(np.stack(list(indices.values())), clinical)
            self.note("fused", dict(zip(indices, map(by_pattern, fused), strict=True)))
