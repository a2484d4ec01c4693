"""Training the gate and the six DMI members, and applying each to subjects it never saw."""

import copy
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import softmax
from torch import Tensor, nn

from parkpet.imaging.volume import Floats
from parkpet.method.diagnosis import PATTERNS, Diagnosis
from parkpet.method.presets import ClassifierRecipe
from parkpet.training.classify import Task
from parkpet.training.cohort import Row
from parkpet.training.dataset import Dataset
from parkpet.training.jitter import jitter
from parkpet.training.loop import Inputs, Loop
from parkpet.training.networks.classifier import (
    GateProbability,
    MemberProbabilities,
    PddNet,
    gate_classes,
)
from parkpet.training.splits import Plan, select

_JITTER_FWHM_MM = 17.0


def pattern_labels(rows: Sequence[Row]) -> NDArray[np.int64]:
    """Each row's place in `PATTERNS`, or −1."""
    return np.array([PATTERNS.index(r.diagnosis) if r.diagnosis in PATTERNS else -1 for r in rows])


def _task(
    rows: Sequence[Row],
    inputs: Inputs,
    labels: NDArray[np.int64],
    groups: NDArray[np.int64],
    recipe: ClassifierRecipe,
    loop: Loop,
) -> Task:
    def augment(
        scans: Tensor, chosen: Sequence[int], training: Sequence[int], rng: np.random.Generator
    ) -> Tensor:
        others, healthy = (select(rows, training, d) for d in (Diagnosis.OTHER, Diagnosis.HEALTHY))
        for scan, index in zip(scans, chosen, strict=True):
            if rows[index].diagnosis is Diagnosis.OTHER and rng.random() < recipe.diluted_share:
                partners = loop.batch(inputs([rng.choice(others), rng.choice(healthy)]))
                scan.lerp_(partners[0], rng.uniform(0, 0.5)).lerp_(
                    partners[1], rng.uniform(0.3, 0.8)
                )
        if not recipe.jitter:
            return scans
        fields = jitter(len(scans), recipe.input, recipe.jitter, _JITTER_FWHM_MM, rng)
        return scans + torch.from_numpy(fields).to(scans)

    return Task(rows, inputs, labels, groups, loop, recipe.mirror, recipe.patience_epochs, augment)


def pattern_task(rows: Sequence[Row], inputs: Inputs, recipe: ClassifierRecipe, loop: Loop) -> Task:
    labels = pattern_labels(rows)
    return _task(rows, inputs, labels, labels, recipe, loop)


def new_network(
    task: Task, recipe: ClassifierRecipe, classes: int, stage: str, scans: Sequence[int]
) -> PddNet:
    task.loop.reseed(stage)
    network = PddNet(recipe, classes).to(task.loop.device)
    if network.template:
        network.template.mean.copy_(task.loop.mean(task.inputs, scans, recipe.mirror))
    return network


def train_gate(
    data: Dataset, plan: Plan, recipe: ClassifierRecipe, loop: Loop, start: nn.Module | None = None
) -> tuple[GateProbability, dict[int, float]]:
    """The gate, and its probability for each held-out scan."""
    classes = gate_classes(recipe)
    labels = np.array([[row.diagnosis in c for c in classes].index(True) for row in data.rows])
    groups = (pattern_labels(data.rows) >= 0).astype(np.int64)
    task = _task(data.rows, partial(data.inputs, recipe.input), labels, groups, recipe, loop)
    gate = GateProbability(new_network(task, recipe, len(classes), "gate", plan.gate), recipe)
    if start:
        gate.load_state_dict(start.state_dict())
    task.fit(gate.network, "gate", plan.gate, recipe.gate)
    return gate, {i: float(p[0]) for i, p in task.apply(gate, plan.gate_held_out).items()}


def train_members(
    data: Dataset, plan: Plan, recipe: ClassifierRecipe, loop: Loop, start: nn.Module | None = None
) -> tuple[MemberProbabilities, dict[int, Floats]]:
    """One member a fold, and each folded scan's indices from the member that left it out."""
    task = pattern_task(data.rows, partial(data.inputs, recipe.input), recipe, loop)
    if start:
        members = MemberProbabilities(PddNet(recipe, len(PATTERNS)) for _ in plan.folds)
        members.to(loop.device).load_state_dict(start.state_dict())
    else:
        pretrained = new_network(task, recipe, len(PATTERNS), "pretraining", plan.pretraining)
        task.fit(pretrained, "pretraining", plan.pretraining, recipe.pretraining)
        members = MemberProbabilities(copy.deepcopy(pretrained) for _ in plan.folds)

    logits: dict[int, Floats] = {}
    for number, (member, fold) in enumerate(zip(members.networks, plan.folds, strict=True)):
        task.fit(member, f"fold-{number + 1}", plan.tuning(number), recipe.fold)
        logits |= task.apply(member, fold)
    return members, {index: softmax(own) for index, own in logits.items()}
