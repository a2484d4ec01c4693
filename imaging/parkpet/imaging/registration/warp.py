"""A smooth warp after the affine: low-order cosines with a bending penalty, as in SPM."""

from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import combinations_with_replacement

import numpy as np

from parkpet.imaging.registration.affine import regress
from parkpet.imaging.registration.appearance import (
    BOX,
    NOMINAL_FWHM_MM,
    appearance,
    at_resolution,
)
from parkpet.imaging.smoothing import blur, per_axis
from parkpet.imaging.tracer import Tracer
from parkpet.imaging.volume import Floats, Grid, Volume, transform

# Half a period of the fastest cosine is about 28 mm.
ORDERS = (7, 8, 7)
_START_MM = (-84.0, -118.0, -80.0)
_LENGTH_MM = (168.0, 204.0, 172.0)
_STIFFNESS = 2e4
_STEPS = 12
_MOMENTUM = 0.55
_LESION_GAIN = 0.065
_LESION_FWHM_MM = 14.0


@lru_cache(maxsize=8)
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

    @property
    def scale(self) -> float:
        """Millimetres in the scan per millimetre of MNI space."""
        return float(np.cbrt(np.linalg.det(self.affine[:3, :3])))

    def displacement(self, grid: Grid) -> Floats:
        return per_axis(self.warp, _cosines(grid))

    def on(self, grid: Grid) -> Floats:
        """Where each voxel of a grid aligned with MNI's axes lies in the scan."""
        return transform(self.affine, grid.points() + self.displacement(grid))


@dataclass(frozen=True, eq=False)
class _Solver:
    """The part of a Gauss-Newton step that depends on the template alone."""

    points: Floats
    gradient: Floats
    penalty: Floats
    inverse_hessian: Floats


def _project(field: Floats, tracer: Tracer) -> Floats:
    """The cosine sums of a vector field given at the voxels near the brain."""
    dense = np.zeros((3, *BOX.shape), np.float32)
    for into, component in zip(dense, field, strict=True):
        into[appearance(tracer).near_brain] = component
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

    # The gains are fitted with the warp: what they can explain is no evidence of a displacement.
    gradient = gradient[:, looks.near_brain]
    cross = np.stack([_project(gradient * image, tracer) for image in looks.basis])
    basis = looks.basis.astype(np.float64)
    hessian = np.block([[hessian, cross.T], [cross, basis @ basis.T]])

    waves = np.pi * np.indices(ORDERS) / np.reshape(_LENGTH_MM, (3, 1, 1, 1))
    penalty = np.tile(_STIFFNESS * (waves**2).sum(axis=0).ravel() ** 2, 3) + 0.01
    inverse = np.linalg.inv(hessian + np.diag(np.pad(penalty, (0, len(basis)))))
    points = BOX.points()[:, looks.near_brain]
    return _Solver(points, gradient, penalty.astype(np.float32), inverse.astype(np.float32))


def fit_warp(scan: Volume, affine: Floats, tracer: Tracer) -> Transform:
    """Add a warp to an affine that already fits."""
    looks, solver = appearance(tracer), _solver(tracer)
    voxels = np.flatnonzero(looks.near_brain)
    cosines = _cosines(BOX)
    warp = np.zeros((3, *ORDERS), np.float32)

    def sample() -> Floats:
        displacement = per_axis(warp, cosines).reshape(3, -1).take(voxels, axis=1)
        return scan.sample(transform(affine, solver.points + displacement))

    def local(values: Floats) -> Floats:
        dense = np.zeros(BOX.shape, np.float32)
        dense.ravel()[voxels] = values
        return blur(dense, _LESION_FWHM_MM / BOX.spacing_mm).take(voxels)

    values = sample()
    known = ~np.isnan(values)
    level = float(values[known].sum() / max(known.sum(), 1)) or 1.0
    gains = regress(looks.basis, np.nan_to_num(values / level), known)
    change = np.zeros(len(solver.inverse_hessian), np.float32)
    for step in range(_STEPS):
        expected = gains @ looks.basis
        error = np.nan_to_num((sample() if step else values) / level - expected)
        # An error that keeps its sign over a neighbourhood is a lesion, not a misplaced edge. It is
        # taken out as a local gain, and what is left there has less pull.
        gain = local(error * expected) / (local(expected**2 * known) + 0.02)
        # The floor keeps out subnormal numbers, which are slow to multiply.
        weight = np.exp(np.maximum(-0.5 * (gain / _LESION_GAIN) ** 2, -20))
        pull = (error - gain * expected * known) * weight
        on_warp = _project(solver.gradient * pull, tracer) + solver.penalty * warp.ravel()
        change *= _MOMENTUM
        change += solver.inverse_hessian @ np.concatenate([on_warp, looks.basis @ pull])
        warp -= change[: warp.size].reshape(warp.shape)
        gains += change[warp.size :]
    return Transform(affine, warp)
