"""Training the gate, and the six DMI members with their cut-offs."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score
from torch import Tensor, nn
from torch.nn import functional

from parkpet.method.decision import youden_cutoff
from parkpet.method.diagnosis import PATTERNS, Diagnosis
from parkpet.method.presets import ClassifierRecipe, Schedule
from parkpet.training.dataset import Dataset
from parkpet.training.jitter import jitter
from parkpet.training.loop import Best, Loop, Optimiser
from parkpet.training.networks.classifier import (
    GateProbability,
    MemberProbabilities,
    PddNet,
    gate_classes,
)
from parkpet.training.splits import Plan, hold_out

_PLATEAU_EPOCHS = 4


@dataclass(frozen=True, eq=False)
class _Task:
    """A labelling of the cohort, and the means to fit and apply classifiers of it."""

    data: Dataset
    labels: NDArray[np.int64]
    groups: NDArray[np.int64]
    """Each batch draws equally from every group."""
    recipe: ClassifierRecipe
    loop: Loop

    def new_network(self, stage: str, scans: Sequence[int]) -> PddNet:
        self.loop.reseed(stage)
        network = PddNet(self.recipe, classes=int(self.labels.max()) + 1)
        network.to(self.loop.device)
        if network.template:
            mean = self.loop.mean(self.data.classifier_inputs, scans, self.recipe.mirror)
            network.template.mean.copy_(mean)
        return network

    @torch.no_grad()
    def apply(self, network: nn.Module, scans: Sequence[int]) -> Tensor:
        network.eval()
        inputs = self.data.classifier_inputs
        batches = (self.loop.batch(inputs, scans[i : i + 8]) for i in range(0, len(scans), 8))
        return torch.cat([network(batch) for batch in batches]).cpu()

    def fit(self, network: PddNet, stage: str, scans: Sequence[int], schedule: Schedule) -> None:
        patience = self.recipe.patience_epochs
        watched: list[int] = []
        if patience:
            scans, watched = hold_out(self.data.rows, scans, self.loop.seed)
        groups = [np.array(scans)[self.groups[scans] == g] for g in range(self.groups.max() + 1)]
        healthy = [scan for scan in scans if self.data.rows[scan].diagnosis is Diagnosis.HEALTHY]
        epoch = math.ceil(len(scans) / schedule.batch)
        optimiser, best = Optimiser(network, schedule), Best(network)
        steps = self.loop.steps(
            stage,
            schedule.steps,
            {"network": network, "adam": optimiser.adam, "best": best},
            until=lambda: best.checks_since == patience,
        )
        for step, rng in steps:
            chosen = [
                int(rng.choice(groups[(step + i) % len(groups)])) for i in range(schedule.batch)
            ]
            batch = self._augmented(chosen, healthy, rng)
            with self.loop.autocast():
                logits = network.train()(batch)
            loss = self._loss(logits.float(), chosen)
            optimiser.descend(loss, step, rate_factor=0.5**best.plateaus)
            if watched and (step + 1) % epoch == 0:
                best.offer(-float(self._loss(self.apply(network, watched), watched)))
                best.plateaus += best.checks_since > 0 and best.checks_since % _PLATEAU_EPOCHS == 0
        best.restore()

    def _loss(self, logits: Tensor, scans: Sequence[int]) -> Tensor:
        return functional.cross_entropy(logits, torch.tensor(self.labels[scans]).to(logits.device))

    def _augmented(
        self, chosen: Sequence[int], healthy: Sequence[int], rng: np.random.Generator
    ) -> Tensor:
        inputs = self.data.classifier_inputs
        scans = self.loop.batch(inputs, chosen, self.recipe.mirror)
        for scan, index in zip(scans, chosen, strict=True):
            is_other = self.data.rows[index].diagnosis is Diagnosis.OTHER
            if is_other and rng.random() < self.recipe.diluted_share:
                scan.lerp_(self.loop.batch(inputs, [rng.choice(healthy)])[0], rng.uniform(0.3, 0.8))
        if not self.recipe.jitter:
            return scans
        fields = jitter(len(scans), self.recipe.input, self.recipe.jitter, rng)
        return scans + torch.from_numpy(fields).to(scans)


def train_gate(
    data: Dataset, plan: Plan, recipe: ClassifierRecipe, loop: Loop
) -> tuple[GateProbability, float, dict[str, float]]:
    """The gate, with its threshold and figures from subjects that it never saw."""
    classes = gate_classes(recipe)
    labels = [[row.diagnosis in c for c in classes].index(True) for row in data.rows]
    positive = np.array([row.diagnosis in PATTERNS for row in data.rows])
    task = _Task(data, np.array(labels), positive.astype(np.int64), recipe, loop)
    network = task.new_network("gate", plan.gate)
    task.fit(network, "gate", plan.gate, recipe.gate)
    gate = GateProbability(network, recipe)
    scores, truth = task.apply(gate, plan.gate_held_out)[:, 0].numpy(), positive[plan.gate_held_out]
    figures = {"gate_auc": float(roc_auc_score(truth, scores)), "gate_scans": len(scores)}
    return gate, youden_cutoff(scores, truth), figures


def train_members(
    data: Dataset, plan: Plan, recipe: ClassifierRecipe, loop: Loop
) -> tuple[MemberProbabilities, dict[Diagnosis, float], dict[str, float]]:
    """One member a fold, with cut-offs and figures from the out-of-fold predictions."""
    order = {pattern: index for index, pattern in enumerate(PATTERNS)}
    labels = np.array([order.get(row.diagnosis, -1) for row in data.rows], np.int64)
    task = _Task(data, labels, labels, recipe, loop)
    pretrained = task.new_network("pretraining", plan.pretraining)
    task.fit(pretrained, "pretraining", plan.pretraining, recipe.pretraining)

    members, logits = [], []
    for number, fold in enumerate(plan.folds, 1):
        member = copy.deepcopy(pretrained)
        others = [scan for other in plan.folds if other is not fold for scan in other]
        task.fit(member, f"fold-{number}", others, recipe.fold)
        members.append(member)
        logits.append(task.apply(member, fold))

    scores, truth = torch.cat(logits).softmax(dim=1).numpy(), labels[np.concatenate(plan.folds)]
    cutoffs = {p: youden_cutoff(scores[:, i], truth == i) for p, i in order.items()}
    figures = {
        f"{p.lower()}_auc": roc_auc_score(truth == i, scores[:, i]) for p, i in order.items()
    }
    figures |= {"dmi_accuracy": np.mean(scores.argmax(axis=1) == truth), "dmi_scans": len(truth)}
    return MemberProbabilities(members), cutoffs, {k: float(v) for k, v in figures.items()}
