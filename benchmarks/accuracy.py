"""The reference models and plain baselines, through the serving pipeline, on fresh seeds.

Run from the repository's root, with PARKPET_TEST_DATA set: make accuracy
The baselines are fitted on the reference models' own training scans.
"""

import os
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from rich.progress import Progress
from sklearn.metrics import roc_auc_score

from benchmarks.tables import header, row
from parkpet.imaging.anatomy import GRID, anatomy
from parkpet.imaging.decoding import decode
from parkpet.imaging.nifti_writer import to_nifti
from parkpet.imaging.refusal import Refusal
from parkpet.imaging.regions import Region
from parkpet.imaging.smoothing import smooth
from parkpet.imaging.tracer import Tracer
from parkpet.imaging.volume import Floats, Volume
from parkpet.method.diagnosis import PATTERNS
from parkpet.method.presets import FAST
from parkpet.orchestrator.local import LocalReader
from parkpet.training.cohort import read_cohort
from parkpet.training.cutoffs import smooth_cutoff
from parkpet.training.dataset import Dataset, default_cache, prepare_cohort
from parkpet.training.phantom.disease import Condition
from parkpet.training.phantom.subject import Subject
from parkpet.training.regression import regression
from parkpet.training.residuals import by_pca, by_z_score
from parkpet.training.splits import Plan, plan, trainable
from parkpet.v1 import reader_pb2 as pb
from tests import scans

COHORT = Path("build/reference/cohort/cohort.csv")
SEED = 31415
SUBJECTS, PHANTOM_LESIONS, REAL_LESIONS = 1000, 200, 60
SPEC = FAST.metaad.input
MAIN_REGIONS = {
    Condition.MSA_P: Region.POSTERIOR_PUTAMEN,
    Condition.MSA_C: Region.CEREBELLUM,
    Condition.PSP: Region.MEDIAL_FRONTAL,
    Condition.IPD: Region.PARIETAL,
    Condition.ALZHEIMER: Region.PARIETAL,
}
NO_PATTERN = "No pattern"


def named(reading: pb.Reading) -> str:
    return pb.Pattern.Name(reading.pattern).split("_")[1] if reading.pattern else NO_PATTERN


def voxels(image: bytes) -> Floats:
    return decode(image).volume.data


@dataclass
class Bench:
    reader: LocalReader
    data: Dataset
    plan: Plan
    templates: dict[str, Volume]

    def __post_init__(self) -> None:
        healthy = self.data.inputs(SPEC, self.plan.healthy[Tracer.FDG])
        self.mean = healthy.mean(axis=0, dtype=np.float32)[0]
        self.plain = {"Voxel z-scores": by_z_score(healthy, SPEC), "PCA": by_pca(healthy, SPEC)}

    def read(self, scan: Volume) -> pb.ReadScanResponse:
        return self.reader.read(to_nifti(scan), maps=True)

    def phantoms(self) -> None:
        conditions, readings, shown = [], [], defaultdict(list)
        for subject in (Subject.draw(SEED, number) for number in range(SUBJECTS)):
            try:
                response = self.read(subject.scan())
            except Refusal as refusal:
                print(f"Subject {subject.seed[1]} was refused: {refusal.reason}")
                continue
            conditions.append(condition := subject.disease.condition)
            readings.append(pb.Reading.FromString(response.reading.SerializeToString()))
            if region := MAIN_REGIONS.get(condition):
                grey = Volume(anatomy().grey * anatomy().within(region), GRID.affine)
                scan, residual = voxels(response.maps.scan_mni), voxels(response.maps.residual_mni)
                weights = grey.resampled(SPEC.grid, 0).data * (scan != 0)
                shown[condition].append([np.vdot(weights, m) for m in (residual, scan - self.mean)])
        self.classifiers(np.array([c.diagnosis.value for c in conditions]), readings)

        header("Simulated as", NO_PATTERN, *PATTERNS)
        counts = Counter(zip(conditions, map(named, readings), strict=True))
        for condition in Condition:
            row(condition, *(counts[condition, name] for name in (NO_PATTERN, *PATTERNS)))
        header("Simulated as", "Region", "Share of its deficit in the residual")
        for condition, region in MAIN_REGIONS.items():
            row(condition, region, f"{np.divide(*np.sum(shown[condition], axis=0)):.2f}")

    def classifiers(self, truth: np.ndarray, readings: list[pb.Reading]) -> None:
        is_patient, names = np.isin(truth, PATTERNS), np.array(list(map(named, readings)))
        past_gate = is_patient & (names != NO_PATTERN)

        def report(name: str, gate: Floats, is_open: np.ndarray, patterns: np.ndarray) -> None:
            right = (patterns == truth)[past_gate]
            shares = is_open[is_patient].mean(), 1 - is_open[~is_patient].mean(), right.mean()
            row(name, *(f"{figure:.3f}" for figure in (roc_auc_score(is_patient, gate), *shares)))

        header(
            f"{len(truth)} subjects", "Gate's AUC", "Sensitivity", "Specificity", "Three classes"
        )
        report("parkpet", [r.gate.probability for r in readings], names != NO_PATTERN, names)

        spec, held_out = FAST.classifiers.input, self.plan.gate_held_out
        model = regression(self.data, spec, self.plan.gate)
        patterns = np.isin(model.classes_, PATTERNS)
        known = model.predict_proba(self.data.uptake(spec, held_out).reshape(len(held_out), -1))
        cutoff = smooth_cutoff(
            dict(zip(held_out, known[:, patterns].sum(axis=1), strict=True)),
            [own.diagnosis in PATTERNS for own in self.data.rows],
        )
        ratios = [[g.ratio if g.HasField("ratio") else np.nan for g in r.regions] for r in readings]
        odds = model.predict_proba(np.array(ratios))[:, patterns]
        gate = odds.sum(axis=1)
        report("Regression", gate, gate >= cutoff, model.classes_[patterns][odds.argmax(axis=1)])

    def patterns(self) -> None:
        header("Template", "Planted", "Readings", "Gate")
        for name, template in self.templates.items():
            for pattern in (None, *scans.PATTERNS):
                scan = scans.planted(template, scans.pattern(pattern)) if pattern else template
                readings = [self.read(copy).reading for copy in copies(scan)]
                gates = [reading.gate.probability for reading in readings]
                counts = dict(Counter(map(named, readings)))
                row(name, pattern or "Nothing", counts, f"{min(gates):.2f} to {max(gates):.2f}")

    def lesions(self) -> None:
        header("Scans", "Map", "Lowest point", "Depth", "Of the full 30%", "LMA and AMC without it")
        centres = scans.grey_matter_points(np.random.default_rng(SEED), PHANTOM_LESIONS)
        for name, template in self.templates.items():
            planted = (
                (scans.planted(template, scans.lesion(c)), c) for c in centres[:REAL_LESIONS]
            )
            clean = self.read(template)
            self.score(name, ((self.read(scan), clean, c) for scan, c in planted))
        healthy = (Subject.draw(SEED + 1, n, Condition.HEALTHY) for n in range(PHANTOM_LESIONS))
        pairs = zip(healthy, centres, strict=True)
        cases = ((s.scan(planted=scans.lesion(c)), s.scan(), c) for s, c in pairs)
        self.score("Phantoms", ((self.read(scan), self.read(clean), c) for scan, clean, c in cases))

    def maps(self, response: pb.ReadScanResponse) -> dict[str, Floats]:
        """parkpet's residual, and the baselines' from the scan as it was prepared."""
        scan = voxels(response.maps.scan_mni)
        whole = np.where(scan != 0, scan, self.mean)[None, None]
        plain = {name: (whole - own(whole))[0, 0] * (scan != 0) for name, own in self.plain.items()}
        return {"parkpet": voxels(response.maps.residual_mni), **plain}

    def score(self, title: str, cases: Iterable[tuple]) -> None:
        """A case is the responses with and without a lesion, and its centre."""
        trials, points = defaultdict(list), SPEC.grid.points().reshape(3, -1)
        for planted, clean, centre in cases:
            without, seen = self.maps(clean), voxels(clean.maps.scan_mni) != 0
            for name, residual in self.maps(planted).items():
                is_found = np.linalg.norm(points[:, residual.argmin()] - centre) < 14
                depths = scans.lesion_depths(planted, clean, centre, residual)
                healthy = without[name][seen]
                trials[name].append([is_found, *depths, healthy.min(), np.abs(healthy).mean()])
        for name, own in trials.items():
            found, depth, of_full, lma, amc = np.nanmean(own, axis=0)
            low, high = np.nanpercentile(own, (10, 90), axis=0)[:, 1]
            depths = f"{depth:.2f} ({low:.2f} to {high:.2f})", f"{of_full:.2f}"
            row(title, name, f"{found:.0%}", *depths, f"{lma:.2f}, {amc:.3f}")


def copies(scan: Volume) -> Iterator[Volume]:
    """As it is, cut to SPM's box, smoothed, and in random poses with and without smoothing."""
    yield from (scan, scan.resampled(scans.SPM_BOX), smooth(scan, 6.0), smooth(scan, 12.0))
    poses = np.random.default_rng(SEED).uniform(-25, 25, (6, 3))
    for pose, fwhm_mm in zip(poses, (0, 0, 0, 4, 8, 10), strict=True):
        yield scans.on_scanner_grid(smooth(scan, fwhm_mm) if fwhm_mm else scan, pose)


def main() -> None:
    real_data = Path(os.environ["PARKPET_TEST_DATA"])
    templates = {name: scans.real_template(real_data, name) for name in scans.REAL_TEMPLATES}
    with Progress(transient=True) as progress:
        data = prepare_cohort(read_cohort(COHORT), FAST.inputs, default_cache(COHORT), progress)
    split = plan(data.rows, trainable(data.rows, data.refused), seed=0)
    with LocalReader("reference") as reader:
        bench = Bench(reader, data, split, templates)
        for part in sys.argv[1:] or ("phantoms", "patterns", "lesions"):
            getattr(bench, part)()


if __name__ == "__main__":
    main()
