"""Cut-offs for serving, and cut-offs for validation that never see the scan that they judge."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from scipy.special import expit, logit

from parkpet.method.decision import youden_cutoff

_LEAST_A_SIDE = 10
_SMOOTHING_LOGITS = 0.5

Choose = Callable[[Mapping[int, float], Sequence[bool]], float]


def best_cutoff(scores: Mapping[int, float], positive: Sequence[bool]) -> float:
    """`positive` is indexed by the keys of `scores`."""
    return youden_cutoff(np.array(list(scores.values())), np.array([positive[i] for i in scores]))


def smooth_cutoff(scores: Mapping[int, float], positive: Sequence[bool]) -> float:
    """Youden's, on a smoothed ROC curve. Where classes overlap, the raw curve's peak is noise."""
    logits = logit(np.clip(list(scores.values()), 1e-4, 1 - 1e-4))
    is_positive = np.array([positive[index] for index in scores])
    cutoffs = np.linspace(logits.min(), logits.max(), 1000)
    above = expit((logits - cutoffs[:, None]) / _SMOOTHING_LOGITS)
    youden = above[:, is_positive].mean(axis=1) - above[:, ~is_positive].mean(axis=1)
    return float(expit(cutoffs[youden.argmax()]))


def probability_cutoff(
    scores: Mapping[int, float], positive: Sequence[bool], choose: Choose = best_cutoff
) -> float:
    """A handful of scans would put it anywhere. Batches are balanced, so 0.5 is then the best."""
    positives = sum(positive[index] for index in scores)
    is_enough = min(positives, len(scores) - positives) >= _LEAST_A_SIDE
    return choose(scores, positive) if is_enough else 0.5


def crossed(
    scores: Mapping[int, float],
    positive: Sequence[bool],
    folds: Sequence[Sequence[int]],
    choose: Choose = probability_cutoff,
) -> dict[int, float]:
    """For each scan, the cut-off that the other folds give."""
    cutoffs: dict[int, float] = {}
    for fold in map(set, folds):
        others = {index: score for index, score in scores.items() if index not in fold}
        cutoffs |= dict.fromkeys(fold.intersection(scores), choose(others, positive))
    return cutoffs
