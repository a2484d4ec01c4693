"""A smooth warp after the affine: low-order cosines with a bending penalty, as in SPM."""

from dataclasses import dataclass
from functools import cache
from itertools import combinations_with_replacement

import numpy as np

from parkpet.imaging.registration.affine import regress
from parkpet.imaging.registration.appearance import (
    BOX,
    NOMINAL_FWHM_MM,
    appearance,
    at_resolution,
)
from parkpet.imaging.smoothing import per_axis
from parkpet.imaging.tracer import Tracer
from parkpet.imaging.volume import Floats, Grid, Volume, transform

# Half a period of the fastest cosine is about 28 mm, too long to fold a lesion away.
ORDERS = (7, 8, 7)
_START_MM = (-84.0, -118.0, -80.0)
_LENGTH_MM = (168.0, 204.0, 172.0)
_STIFFNESS = 3e5
_STEPS = 8
_OUTLIER = 0.15


def _cosines(grid: Grid) -> list[Floats]:
    """For each axis of a grid that is aligned with MNI's, a matrix of voxels by orders."""
    matrices = []
    for axis, size in enumerate(grid.shape):
        mm = grid.affine[axis, 3] + grid.affine[axis, axis] * np.arange(size)
        phase = np.pi * (mm - _START_MM[axis]) / _LENGTH_MM[axis]
        matrices.append(np.cos(np.outer(phase, np.arange(ORDERS[axis]))).astype(np.float32))
    return matrices


@dataclass(frozen=True, eq=False)
class Transform:
    """From MNI space into a scan: a point is displaced by the warp, then moved by the affine."""

    affine: Floats
    warp: Floats
    """Cosine coefficients in millimetres, with shape (3, *ORDERS)."""

    def displacement(self, grid: Grid) -> Floats:
        return per_axis(self.warp, _cosines(grid))

    def on(self, grid: Grid) -> Floats:
        """Where each voxel of a grid aligned with MNI's axes lies in the scan."""
        return transform(self.affine, grid.points() + self.displacement(grid))


@dataclass(frozen=True, eq=False)
class _Solver:
    """The part of a Gauss-Newton step that depends on the template alone."""

    points: Floats
    level: float
    gradient: Floats
    penalty: Floats
    inverse_hessian: Floats


def _project(field: Floats, tracer: Tracer) -> Floats:
    """The cosine sums of a vector field given at the voxels near the brain."""
    dense = np.zeros((3, *BOX.shape), np.float32)
    dense.reshape(3, -1)[:, np.flatnonzero(appearance(tracer).near_brain)] = field
    return per_axis(dense, [matrix.T for matrix in _cosines(BOX)]).ravel()


@cache
def _solver(tracer: Tracer) -> _Solver:
    looks = appearance(tracer)
    nominal = at_resolution(looks.healthy, NOMINAL_FWHM_MM)
    level = float(nominal[looks.near_brain].mean())
    gradient = np.stack(np.gradient(nominal / level, *BOX.spacing_mm)).astype(np.float32)
    gradient *= looks.near_brain

    size = int(np.prod(ORDERS))
    pairs = [np.einsum("ni,nj->ijn", m, m).reshape(-1, len(m)) for m in _cosines(BOX)]
    blocks = np.zeros((3, size, 3, size))
    for a, b in combinations_with_replacement(range(3), 2):
        sums = per_axis(gradient[a] * gradient[b], pairs).reshape(np.repeat(ORDERS, 2))
        blocks[a, :, b] = blocks[b, :, a] = sums.transpose(0, 2, 4, 1, 3, 5).reshape(size, size)
    hessian = blocks.reshape(3 * size, 3 * size)

    # What the regional gains can explain is no evidence of a displacement.
    gradient = gradient[:, looks.near_brain]
    cross = np.stack([_project(gradient * image, tracer) for image in looks.basis])
    basis = looks.basis.astype(np.float64)
    hessian -= cross.T @ np.linalg.solve(basis @ basis.T, cross)

    waves = np.pi * np.indices(ORDERS) / np.reshape(_LENGTH_MM, (3, 1, 1, 1))
    penalty = np.tile(_STIFFNESS * (waves**2).sum(axis=0).ravel() ** 2, 3) + 0.01
    inverse = np.linalg.inv(hessian + np.diag(penalty))
    points = BOX.points()[:, looks.near_brain]
    return _Solver(points, level, gradient, penalty.astype(np.float32), inverse.astype(np.float32))


def fit_warp(scan: Volume, affine: Floats, tracer: Tracer) -> Transform:
    """Add a warp to an affine. The scan's values are about 1 in the brain."""
    looks, solver = appearance(tracer), _solver(tracer)
    voxels = np.flatnonzero(looks.near_brain)
    result = Transform(affine, np.zeros((3, *ORDERS), np.float32))
    for step in range(_STEPS):
        displacement = result.displacement(BOX).reshape(3, -1).take(voxels, axis=1)
        values = scan.sample(transform(affine, solver.points + displacement))
        known = ~np.isnan(values)
        values[~known] = 0
        if step == 0:
            level = values.sum() / max(known.sum(), 1) or 1.0
            weights = known.astype(np.float32)
        if step % 2 == 0:
            expected = regress(looks.basis, values, weights) @ looks.basis
        error = (values - expected) / level
        weights = known * np.exp(-0.5 * (error / _OUTLIER) ** 2)
        descent = _project(solver.gradient * (weights * error), tracer)
        descent += solver.penalty * result.warp.ravel()
        result = Transform(affine, result.warp - (solver.inverse_hessian @ descent).reshape(3, *ORDERS))
    return result
