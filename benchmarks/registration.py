"""Registration: how often it holds, its error and time against ANTs, and what it does to a lesion.

Needs the bench and dev extras, and PARKPET_TEST_DATA.
Run from the repository's root: python -m benchmarks.registration
"""

import os
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import ants
import numpy as np
import pandas as pd
from scipy.spatial.transform import Rotation
from threadpoolctl import threadpool_limits

from parkpet.imaging.alignment import align
from parkpet.imaging.anatomy import GRID, anatomy, template
from parkpet.imaging.refusal import Refusal
from parkpet.imaging.registration.appearance import BOX, on_box
from parkpet.imaging.smoothing import smooth
from parkpet.imaging.tracer import Tracer
from parkpet.imaging.volume import Floats, Volume, transform
from parkpet.training.phantom.scanner import centred_grid
from parkpet.training.phantom.subject import Subject
from tests import scans

SEED = 3027
PHANTOMS = 500
WARPS = 5
LESIONS = 30

BRAIN = on_box(anatomy().brain) > 0.5
POINTS = BOX.points()[:, BRAIN]

Method = Callable[[Volume], tuple[Floats, float]]
"""Where the brain's points lie in a scan, and the seconds that took to find."""


def with_parkpet(scan: Volume) -> tuple[Floats, float]:
    start = time.perf_counter()
    aligned = align(scan, Tracer.FDG)
    seconds = time.perf_counter() - start
    return aligned.transform.on(BOX)[:, BRAIN], seconds


def with_ants(scan: Volume, fixed: Volume | None = None) -> tuple[Floats, float]:
    images = [
        ants.from_numpy(v.data, tuple(GRID.affine[:3, 3]), tuple(GRID.spacing_mm))
        for v in (fixed or smooth(template(Tracer.FDG), 10.0), scan)
    ]
    start = time.perf_counter()
    transforms = ants.registration(*images, "SyN")["fwdtransforms"]
    seconds = time.perf_counter() - start
    points = pd.DataFrame(POINTS.T, columns=list("xyz"))
    return ants.apply_transforms_to_points(3, points, transforms).to_numpy().T, seconds


def known_warp(rng: np.random.Generator) -> Callable[[Floats], Floats]:
    """A small turn and 30 Gaussian bumps, which no sum of low-order cosines reproduces."""
    centres, pushes = rng.choice(POINTS.T, 30), rng.normal(0, 2.5, (30, 3))
    widths_mm = rng.uniform(15, 35, 30)
    turn = Rotation.from_euler("xyz", rng.normal(0, 3, 3), degrees=True).as_matrix()

    def warp(points: Floats) -> Floats:
        flat = points.reshape(3, -1)
        moved = turn @ flat
        for centre, push, width_mm in zip(centres, pushes, widths_mm, strict=True):
            squared = ((flat - centre[:, None]) ** 2).sum(axis=0)
            moved += push[:, None] * np.exp(-0.5 * squared / width_mm**2)
        return moved.reshape(points.shape)

    return warp


def mean_distance(first: Floats, second: Floats) -> float:
    return float(np.linalg.norm(first - second, axis=0).mean())


def known_warps(name: str, real: Volume) -> None:
    """An image and a warped copy go to the template. The results should differ by the warp."""
    rng = np.random.default_rng(SEED)
    original = real.resampled(GRID, outside=0)
    warps = [known_warp(rng) for _ in range(WARPS)]
    copies = [Volume(real.sample(warp(GRID.points()), 0), GRID.affine) for warp in warps]
    print(f"{name}: warps of {np.mean([mean_distance(w(POINTS), POINTS) for w in warps]):.1f} mm")
    methods: dict[str, Method] = {"parkpet": with_parkpet, "ANTs SyN": with_ants}
    seconds = {}
    for title, method in methods.items():
        expected, _ = method(original)
        found, times = zip(*map(method, copies), strict=True)
        error = np.mean([mean_distance(w(f), expected) for w, f in zip(warps, found, strict=True)])
        seconds[title] = np.median(times)
        print(f"  {title}: {error:.2f} mm in {seconds[title]:.3f} s")
    print(f"  ANTs takes {seconds['ANTs SyN'] / seconds['parkpet']:.0f} times as long")
    pairs = zip(warps, copies, strict=True)
    direct = np.mean([mean_distance(w(with_ants(c, original)[0]), POINTS) for w, c in pairs])
    print(f"  ANTs SyN, given the unwarped image as its template: {direct:.2f} mm")


def lesion_depth(name: str, real: Volume) -> None:
    """A lesion's depth after registration, against its depth under the lesion-free transform."""
    before, _ = with_parkpet(real)
    affine = align(real, Tracer.FDG).transform.affine
    kept = []
    for centre in scans.grey_matter_points(np.random.default_rng(SEED), LESIONS):
        scan = scans.planted(real, scans.lesion(centre))
        core = np.linalg.norm(transform(np.linalg.inv(affine), before).T - centre, axis=1) < 9
        healthy = real.sample(before[:, core]).mean()
        now, then = (
            scan.sample(p[:, core]).mean() - healthy for p in (with_parkpet(scan)[0], before)
        )
        kept.append(now / then)
    print(f"{name}: a lesion keeps {np.mean(kept):.0%} of its depth, at least {min(kept):.0%}")


def random_poses() -> None:
    """Half keep the phantom's pose. Half are tilted 0 to 30° about any axis, and resized."""
    errors = []
    for number in range(PHANTOMS):
        subject = Subject.draw(SEED, number)
        if number % 2:
            rng = np.random.default_rng([SEED, number])
            axis = rng.normal(size=3)
            turn = Rotation.from_rotvec(axis / np.linalg.norm(axis) * rng.uniform(0, 30), True)
            pose = subject.scanner.pose.copy()
            pose[:3, :3] = turn.as_matrix() * rng.uniform(0.72, 1.12)
            centre = pose[:3] @ (0, -20, 0, 1) + rng.uniform(-25, 25, 3)
            grid = centred_grid((128, 128, 100), np.full(3, 2.4), centre)
            subject = replace(subject, scanner=replace(subject.scanner, pose=pose, grid=grid))
        try:
            errors.append(mean_distance(subject.to_mni(with_parkpet(subject.scan())[0]), POINTS))
        except Refusal as refusal:
            print(f"  phantom {number} was refused: {refusal.reason}")
    print(
        f"Read {len(errors)}/{PHANTOMS}: error {np.mean(errors):.2f} mm, {max(errors):.2f} at most"
    )


def main() -> None:
    threadpool_limits(1, user_api="blas")  # As the pipeline does. ANTs keeps every core.
    for name in scans.REAL_TEMPLATES:
        real = scans.real_template(Path(os.environ["PARKPET_TEST_DATA"]), name)
        known_warps(name, real)
        lesion_depth(name, real)
    random_poses()


if __name__ == "__main__":
    main()
