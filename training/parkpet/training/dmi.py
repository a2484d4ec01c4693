"""Training the gate, and the six DMI members with their cut-offs."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score
from torch import Tensor
from torch.nn import functional

from parkpet.method.decision import youden_cutoff
from parkpet.method.diagnosis import PATTERNS, Diagnosis
from parkpet.method.presets import ClassifierRecipe, Schedule
from parkpet.training.dataset import Dataset
from parkpet.training.loop import Best, Loop, Optimiser
from parkpet.training.networks.classifier import GateProbability, MemberProbabilities, PddNet
from parkpet.training.splits import Plan, hold_out

_PLATEAU_EPOCHS = 4


@dataclass(frozen=True, eq=False)
class _Task:
    """A labelling of the cohort, and the means to fit and apply classifiers of it."""

    data: Dataset
    labels: NDArray[np.int64]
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
    def logits(self, network: PddNet, scans: Sequence[int]) -> Tensor:
        network.eval()
        inputs = self.data.classifier_inputs
        batches = (self.loop.batch(inputs, scans[i : i + 8]) for i in range(0, len(scans), 8))
        return torch.cat([network(batch) for batch in batches]).cpu()

    def fit(self, network: PddNet, stage: str, scans: Sequence[int], schedule: Schedule) -> None:
        patience = self.recipe.patience_epochs
        watched: list[int] = []
        if patience:
            scans, watched = hold_out(self.data.rows, scans, self.loop.seed)
        by_class = [np.array(scans)[self.labels[scans] == c] for c in range(self.labels.max() + 1)]
        epoch = math.ceil(len(scans) / schedule.batch)
        optimiser, best = Optimiser(network, schedule), Best(network)
        steps = self.loop.steps(
            stage,
            schedule.steps,
            {"network": network, "adam": optimiser.adam, "best": best},
            until=lambda: best.checks_since == patience,
        )
        for step, rng in steps:
            labels = (np.arange(schedule.batch) + step) % len(by_class)
            chosen = [int(rng.choice(by_class[label])) for label in labels]
            with self.loop.autocast():
                logits = network.train()(self._augmented(chosen))
            loss = functional.cross_entropy(
                logits.float(),
                torch.from_numpy(labels).to(self.loop.device),
                label_smoothing=self.recipe.label_smoothing,
            )
            optimiser.descend(loss, step, rate_factor=0.5**best.plateaus)
            if watched and (step + 1) % epoch == 0:
                truth = torch.from_numpy(self.labels[watched])
                best.offer(-float(functional.cross_entropy(self.logits(network, watched), truth)))
                best.plateaus += best.checks_since > 0 and best.checks_since % _PLATEAU_EPOCHS == 0
        best.restore()

    def _augmented(self, chosen: Sequence[int]) -> Tensor:
        scans = self.loop.batch(self.data.classifier_inputs, chosen, self.recipe.mirror)
        if not self.recipe.jitter:
            return scans
        knots = torch.randn(len(scans), 1, 10, 12, 10).to(scans.device)
        field = functional.interpolate(knots, scans.shape[2:], mode="trilinear")
        return scans + field * (self.recipe.jitter / field.std()) * (scans != 0)


def train_gate(
    data: Dataset, plan: Plan, recipe: ClassifierRecipe, loop: Loop
) -> tuple[GateProbability, float, dict[str, float]]:
    """The gate, with its threshold and figures from subjects that it never saw."""
    labels = np.array([row.diagnosis in PATTERNS for row in data.rows], np.int64)
    task = _Task(data, labels, recipe, loop)
    network = task.new_network("gate", plan.gate)
    task.fit(network, "gate", plan.gate, recipe.gate)
    scores = task.logits(network, plan.gate_held_out).softmax(dim=1)[:, 1].numpy()
    positive = labels[plan.gate_held_out] == 1
    figures = {"gate_auc": float(roc_auc_score(positive, scores)), "gate_scans": len(scores)}
    return GateProbability(network), youden_cutoff(scores, positive), figures


def train_members(
    data: Dataset, plan: Plan, recipe: ClassifierRecipe, loop: Loop
) -> tuple[MemberProbabilities, dict[Diagnosis, float], dict[str, float]]:
    """One member a fold, with cut-offs and figures from the out-of-fold predictions."""
    order = {pattern: index for index, pattern in enumerate(PATTERNS)}
    labels = np.array([order.get(row.diagnosis, -1) for row in data.rows], np.int64)
    task = _Task(data, labels, recipe, loop)
    pretrained = task.new_network("pretraining", plan.pretraining)
    task.fit(pretrained, "pretraining", plan.pretraining, recipe.pretraining)

    members, logits = [], []
    for number, fold in enumerate(plan.folds, 1):
        member = copy.deepcopy(pretrained)
        others = [scan for other in plan.folds if other is not fold for scan in other]
        task.fit(member, f"fold-{number}", others, recipe.fold)
        members.append(member)
        logits.append(task.logits(member, fold))

    scores, truth = torch.cat(logits).softmax(dim=1).numpy(), labels[np.concatenate(plan.folds)]
    cutoffs = {p: youden_cutoff(scores[:, i], truth == i) for p, i in order.items()}
    figures = {
        f"{p.lower()}_auc": roc_auc_score(truth == i, scores[:, i]) for p, i in order.items()
    }
    figures |= {"dmi_accuracy": np.mean(scores.argmax(axis=1) == truth), "dmi_scans": len(truth)}
    return MemberProbabilities(members), cutoffs, {k: float(v) for k, v in figures.items()}
