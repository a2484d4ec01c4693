"""Robust inverse-compositional Gauss-Newton fit of an affine transform."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from parkpet.imaging.registration.regression import regress
from parkpet.imaging.volume import Floats, Grid, Mask, Volume, scaling, transform

Freedom = Literal[6, 7, 12]
"""Rigid, rigid with one scale, or fully affine."""

_RADIUS_MM = 70.0
_LEAST_POINTS = 100
_LONGEST_STEP_MM = 15.0


def _generators() -> Floats:
    """Infinitesimal motions, each about 1 mm at the brain's edge, ordered as `Freedom` counts."""
    motions = np.zeros((12, 4, 4))
    for axis, (i, j) in enumerate([(1, 2), (0, 2), (0, 1)]):
        motions[axis, axis, 3] = _RADIUS_MM
        motions[3 + axis, [i, j], [j, i]] = 1, -1
        motions[9 + axis, [i, j], [j, i]] = 1, 1
    for index, stretch in enumerate([(1, 1, 1), (1, -1, 0), (0, 1, -1)]):
        motions[6 + index, range(3), range(3)] = stretch
    return motions / _RADIUS_MM


_GENERATORS = _generators()


def _exponential(generator: Floats) -> Floats:
    """Taylor's series, which is exact to rounding for a step of up to `_LONGEST_STEP_MM`."""
    motion = identity = np.eye(4)
    for order in range(12, 0, -1):
        motion = identity + generator @ motion / order
    return motion


@dataclass(frozen=True, eq=False)
class Target:
    """What a scan should look like at some points: any weighted sum of the `basis` images."""

    points: Floats
    basis: Floats
    gradients: Floats
    motions: Floats
    centre: Floats

    @classmethod
    def of(cls, basis: Floats, grid: Grid, where: Mask) -> Self:
        """Take the voxels `where` from a stack of images. Their order is that of `basis`."""
        points = grid.points()[:, where]
        centre = points.mean(axis=1)
        index = np.array(np.nonzero(where))
        last = np.array(grid.shape)[:, None] - 1
        per_voxel = np.stack(
            [
                basis[:, *np.minimum(index + step, last)] - basis[:, *np.maximum(index - step, 0)]
                for step in np.eye(3, dtype=int)[:, :, None]
            ],
            axis=1,
        )
        gradients = np.linalg.inv(grid.affine[:3, :3]).T @ per_voxel / 2
        motions = np.stack([transform(motion, points - centre[:, None]) for motion in _GENERATORS])
        return cls(
            points,
            np.ascontiguousarray(basis[:, where]),
            gradients.astype(np.float32),
            motions.astype(np.float32),
            centre,
        )


def correlation(first: Floats, second: Floats) -> float:
    """Pearson's r, or 0 if it has no meaning."""
    if len(first) < _LEAST_POINTS:
        return 0.0
    first, second = first - first.mean(), second - second.mean()
    scale = np.linalg.norm(first) * np.linalg.norm(second)
    return float(first @ second / scale) if scale > 0 else 0.0


def fit(
    target: Target, scan: Volume, start: Floats, freedom: Freedom, tolerance_mm: float
) -> Floats:
    """Refine the affine that takes the target's points into the scan."""
    affine = start
    coefficients = None
    for _ in range(30):
        values = scan.sample(transform(affine, target.points))
        known = ~np.isnan(values)
        if known.sum() < _LEAST_POINTS:
            break
        values[~known] = 0
        if coefficients is None:
            coefficients = regress(target.basis, values, known)
        error = values - coefficients @ target.basis
        # Cauchy weights, so that a lesion or a hot tongue does not pull.
        weights = known / (1 + (error / (4 * np.median(np.abs(error[known])) + 1e-6)) ** 2)
        gradient = np.tensordot(coefficients, target.gradients, 1)
        jacobian = np.einsum("man,an->mn", target.motions[:freedom], gradient)
        solution = regress(np.vstack([jacobian, target.basis]), values, weights)
        step, coefficients = solution[:freedom], solution[freedom:]
        size_mm = float(np.linalg.norm(step))
        step = step / max(size_mm / _LONGEST_STEP_MM, 1)
        motion = _exponential(-np.tensordot(step, _GENERATORS[:freedom], 1))
        affine = affine @ scaling(shift=target.centre) @ motion @ scaling(shift=-target.centre)
        if size_mm < tolerance_mm:
            break
    return affine
