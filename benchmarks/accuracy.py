"""The reference models, through the serving pipeline, on scans that trained and tuned nothing.

Run from the repository's root, with PARKPET_TEST_DATA set: python -m benchmarks.accuracy
"""

import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from parkpet.imaging.nifti_writer import to_nifti
from parkpet.imaging.refusal import Refusal
from parkpet.imaging.smoothing import smooth
from parkpet.imaging.volume import Floats, Volume
from parkpet.method.diagnosis import PATTERNS
from parkpet.orchestrator.local import LocalReader
from parkpet.orchestrator.outputs.text import verdict
from parkpet.training.phantom.disease import Condition
from parkpet.training.phantom.subject import Subject
from parkpet.v1 import reader_pb2 as pb
from tests import scans

SEED = 2027
SUBJECTS = 500
LESIONS = 60

Case = tuple[Volume, Volume, Floats]
"""A scan with a lesion, the same without, and the lesion's centre."""


def classification(reader: LocalReader) -> None:
    conditions, readings = [], []
    for number in range(SUBJECTS):
        subject = Subject.draw(SEED, number)
        try:
            readings.append(reader.read(to_nifti(subject.scan())).reading)
        except Refusal as refusal:
            print(f"Subject {number} was refused: {refusal.reason}")
        else:
            conditions.append(subject.disease.condition)
    positive = np.array([condition.diagnosis in PATTERNS for condition in conditions])
    is_open = np.array([reading.outcome != pb.OUTCOME_NO_PATTERN for reading in readings])
    auc = roc_auc_score(positive, [reading.gate.probability for reading in readings])
    print(f"Gate: AUC {auc:.3f}, sensitivity {is_open[positive].mean():.3f}, ", end="")
    print(f"specificity {1 - is_open[~positive].mean():.3f}")
    named = [(c, verdict(r).partition(",")[0]) for c, r in zip(conditions, readings, strict=True)]
    right = np.array([condition.diagnosis == name for condition, name in named])
    print(f"Right pattern, of patients past the gate: {right[positive & is_open].mean():.3f}")
    for condition in Condition:
        print(f"  {condition}: {dict(Counter(name for c, name in named if c is condition))}")


def lesions(reader: LocalReader, title: str, cases: Iterable[Case]) -> None:
    rows = []
    for planted, clean, centre in cases:
        response, without = (reader.read(to_nifti(scan), maps=True) for scan in (planted, clean))
        found = np.linalg.norm(scans.lowest_point_mm(response) - centre) < 14
        depths = scans.lesion_depths(response, without, centre)
        healthy = without.reading.anomaly
        rows.append([*depths, depths[0] >= 0.6, found, healthy.lma, healthy.amc])
    depth, of_full, deep_enough, found, lma, amc = np.mean(rows, axis=0)
    print(f"Lesions in {title}: depth {depth:.2f}, at least 0.6 in {deep_enough:.0%},", end=" ")
    print(f"{of_full:.2f} of the full 30%, lowest point in {found:.0%}")
    print(f"  without the lesion: LMA {lma:.2f}, AMC {amc:.3f}")


def real_patterns(reader: LocalReader, name: str, template: Volume) -> None:
    poses = [(15, -6, 9), (-22, 4, -5), (5, 12, 20)]
    for pattern in (None, *scans.PATTERNS):
        scan = scans.planted(template, scans.pattern(pattern)) if pattern else template
        copies = [scan, smooth(scan, 6.0), *(scans.on_scanner_grid(scan, pose) for pose in poses)]
        readings = [reader.read(to_nifti(copy)).reading for copy in copies]
        gates = [reading.gate.probability for reading in readings]
        print(
            f"{name}, {pattern or 'unplanted'}: {dict(Counter(map(verdict, readings)))}, ", end=""
        )
        print(f"gate {min(gates):.2f} to {max(gates):.2f}", end="; ")
        clipped = reader.read(to_nifti(scan.resampled(scans.SPM_BOX))).reading
        print(f"in SPM's box: {verdict(clipped)}, gate {clipped.gate.probability:.2f}")


def main() -> None:
    real_data = Path(os.environ["PARKPET_TEST_DATA"])
    templates = {name: scans.real_template(real_data, name) for name in scans.REAL_TEMPLATES}
    centres = scans.grey_matter_points(np.random.default_rng(SEED), LESIONS)
    with LocalReader("reference") as reader:
        for name, template in templates.items():
            real_patterns(reader, name, template)
            cases = ((scans.planted(template, scans.lesion(c)), template, c) for c in centres[:30])
            lesions(reader, name, cases)
        healthy = (Subject.draw(SEED + 1, n, Condition.HEALTHY) for n in range(LESIONS))
        pairs = zip(healthy, centres, strict=True)
        cases = ((s.scan(planted=scans.lesion(c)), s.scan(), c) for s, c in pairs)
        lesions(reader, "phantoms", cases)
        classification(reader)


if __name__ == "__main__":
    main()
