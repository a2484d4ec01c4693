"""Running studies by name, into a folder whose networks they share."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from rich.progress import Progress
from threadpoolctl import threadpool_limits

from parkpet.training.claim import Settings, preset_to_follow, resumes
from parkpet.training.cohort.check import checked_cohort
from parkpet.training.dataset import default_cache
from parkpet.training.evaluation.document import Document, Section
from parkpet.training.run import Options
from parkpet.training.studies import anomaly, cft, indices, recipes, saliency
from parkpet.training.studies.bench import Bench, NotPossible

STUDIES: dict[str, tuple[str, Callable[[Bench], list[Section]]]] = {
    "metaad": ("MetaAD's four scores", anomaly.metaad),
    "baselines": ("MetaAD against AE, U-Net and CycleGAN", anomaly.baselines),
    "ablation": ("The parts of MetaAD's training", anomaly.ablation),
    "synthetic-cft": ("Synthetic against real CFT", cft.synthetic_cft),
    "reverse-cycle": ("MetaAD on CFT scans", cft.reverse_cycle),
    "classifiers": ("Classifiers with and without the residual", anomaly.classifiers),
    "gate": ("The gate", indices.gate),
    "dmi": ("The DMI indices", indices.dmi),
    "normalisation": ("Z-score against global-mean normalisation", indices.normalisation),
    "fusion": ("The indices with clinical features", indices.fusion),
    "saliency": ("Saliency by class", saliency.saliency),
    "cubes": ("Saliency of planted cubes", saliency.cubes),
}
_SETTINGS = "study.json"


def _document(name: str, bench: Bench) -> Document:
    title, study = STUDIES[name]
    counts, preset = bench.data.counts(bench.usable), bench.preset
    classifiers, metaad = preset.classifiers, preset.metaad
    facts = {
        "Scans": f"{counts.real:,} real and {counts.simulated:,} simulated",
        "Preset": preset.name,
        "Seed": str(bench.loop.seed),
        "Classifier steps": f"{classifiers.gate.steps:,} for the gate, "
        f"{classifiers.pretraining.steps:,} to pre-train, {classifiers.fold.steps:,} a fold",
        "MetaAD steps": f"{metaad.warm_up.steps:,} to warm up, where a recipe does, and "
        f"{metaad.dual_path.steps:,} in batches of {metaad.dual_path.batch}",
    }
    banner = "The scans are simulated. Phantoms are not patients." if counts.simulated else ""
    # NumPy's idle threads would spin on the cores that torch needs.
    with threadpool_limits(1, user_api="blas"):
        return Document(title, banner, facts, study(bench))


def run_studies(
    names: Sequence[str], table: Path, folder: Path, options: Options, progress: Progress
) -> Iterator[tuple[str, Path | NotPossible]]:
    """Each study's report, or why there is none. A report that is there already is kept."""
    loop = options.loop(folder / "networks", progress)
    resumes(folder / _SETTINGS)
    preset = preset_to_follow(folder / _SETTINGS, options.preset)
    specs, cache = recipes.every_input(preset), options.cache or default_cache(table)
    data = checked_cohort(table, specs, cache, progress, options.skip_refused)
    Settings.of(data, preset, options.seed).claim(folder / _SETTINGS)
    bench = Bench(data, preset, loop)
    for name in names:
        try:
            if not (page := folder / f"{name}.html").exists():
                _document(name, bench).write(folder, name)
        except NotPossible as reason:
            yield name, reason
        else:
            yield name, page
