"""The `fast` classifiers against `paper` ones trained to their early stop, on the same subjects.

Run from the repository's root: python -m benchmarks.presets [fast] [paper]
It resumes from build/presets.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
from rich.progress import Progress
from scipy.special import softmax
from sklearn.metrics import roc_auc_score

from benchmarks.tables import header, row
from parkpet.method.diagnosis import PATTERNS, Diagnosis
from parkpet.method.presets import PRESETS, ClassifierRecipe
from parkpet.training.cohort import read_cohort
from parkpet.training.dataset import Dataset, default_cache, prepare_cohort
from parkpet.training.dmi import new_network, pattern_labels, pattern_task, train_gate
from parkpet.training.loop import Loop, choose_device
from parkpet.training.phantom.simulate import Design, simulate
from parkpet.training.splits import Plan, first_visits, select, trainable

FOLDER = Path("build/presets")
SUBJECTS = 600
DESIGN = Design(seed=5027, test_share=0.5)


def areas(data: Dataset, recipe: ClassifierRecipe, loop: Loop) -> list[float]:
    """The gate's AUC, then that of each index from one pattern classifier."""
    rows, labels = data.rows, pattern_labels(data.rows)
    scans = first_visits(rows, select(rows, list(data.facts), *Diagnosis))
    training = sorted(set(scans).intersection(trainable(rows)))
    test = sorted(set(scans).difference(training))
    _, gate = train_gate(data, Plan(training, test, [], [], {}, []), recipe, loop)

    task = pattern_task(rows, partial(data.inputs, recipe.input), recipe, loop)
    known, asked = (select(rows, own, *PATTERNS) for own in (training, test))
    network = new_network(task, recipe, len(PATTERNS), "patterns", known)
    task.fit(network, "patterns", known, recipe.pretraining)
    indices = softmax(np.stack(list(task.apply(network, asked).values())), axis=1)
    return [
        roc_auc_score(labels[test] >= 0, list(gate.values())),
        *(roc_auc_score(labels[asked] == n, indices[:, n]) for n in range(len(PATTERNS))),
    ]


def main() -> None:
    table = FOLDER / "cohort" / "cohort.csv"
    specs = [preset.classifiers.input for preset in PRESETS.values()]
    with Progress(transient=True) as progress:
        if not table.exists():
            simulate(table.parent, [None] * SUBJECTS, DESIGN, progress)
        data = prepare_cohort(read_cohort(table), specs, default_cache(table), progress)
        header("Preset", "Gate", *PATTERNS)
        for name in sys.argv[1:] or PRESETS:
            loop = Loop(FOLDER / name, 0, choose_device(None), progress, half_precision=True)
            cells = (f"{area:.3f}" for area in areas(data, PRESETS[name].classifiers, loop))
            row(f"`{name}`", *cells)


if __name__ == "__main__":
    main()
