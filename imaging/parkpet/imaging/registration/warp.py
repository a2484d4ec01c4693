"""A smooth warp after the affine: low-order cosines with a bending penalty, as in SPM."""

from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import combinations_with_replacement

import numpy as np
from numpy.typing import NDArray

from parkpet.imaging.interpolation import interpolate
from parkpet.imaging.registration.appearance import (
    BOX,
    NOMINAL_FWHM_MM,
    appearance,
    at_resolution,
)
from parkpet.imaging.smoothing import SIGMA_PER_FWHM, kernel, per_axis
from parkpet.imaging.tracer import Tracer
from parkpet.imaging.volume import Floats, Grid, Volume, scaling

# Half a period of the fastest cosine is about 28 mm.
ORDERS = (7, 8, 7)
_START_MM = (-84.0, -118.0, -80.0)
_LENGTH_MM = (168.0, 204.0, 172.0)
_STIFFNESS = 2e4
_STEPS = 12
_MOMENTUM = 0.55
_LESION_GAIN = 0.065
_LESION_FWHM_MM = 14.0


def _axes_mm(grid: Grid) -> list[Floats]:
    """The voxels' places along each axis of a grid that is aligned with MNI's."""
    steps, origin = grid.affine.diagonal(), grid.affine[:, 3]
    return [origin[axis] + steps[axis] * np.arange(size) for axis, size in enumerate(grid.shape)]


@lru_cache(maxsize=8)
def _cosines(grid: Grid) -> list[Floats]:
    """For each axis, a matrix of voxels by orders."""
    matrices = []
    for axis, mm in enumerate(_axes_mm(grid)):
        phase = np.pi * (mm - _START_MM[axis]) / _LENGTH_MM[axis]
        matrices.append(np.cos(np.outer(phase, np.arange(ORDERS[axis]))).astype(np.float32))
    return matrices


@lru_cache(maxsize=8)
def _cosines_and_ramps(grid: Grid) -> list[Floats]:
    """With a last column of millimetres, so that an affine is one more term of the warp's sum."""
    pairs = zip(_cosines(grid), _axes_mm(grid), strict=True)
    return [np.column_stack(pair).astype(np.float32) for pair in pairs]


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
        terms = np.zeros((3, *np.add(ORDERS, 1)))
        terms[:, :-1, :-1, :-1] = self.warp
        terms[0, -1, 0, 0] = terms[1, 0, -1, 0] = terms[2, 0, 0, -1] = 1
        terms = (self.affine[:3, :3] @ terms.reshape(3, -1)).reshape(terms.shape)
        terms[:, 0, 0, 0] += self.affine[:3, 3]
        return per_axis(terms.astype(np.float32), _cosines_and_ramps(grid))

    def sample(self, scan: Volume, grid: Grid) -> Floats:
        """A scan's values on such a grid."""
        to_index = Transform(np.linalg.inv(scan.affine) @ self.affine, self.warp)
        return interpolate(scan.data, to_index.on(grid))


@dataclass(frozen=True, eq=False)
class _Solver:
    """The part of a Gauss-Newton step that depends on the template alone."""

    grid: Grid
    """The smallest part of BOX that holds the voxels near the brain."""
    voxels: NDArray[np.intp]
    neighbourhood: list[Floats]
    """For each axis, the blur over which an error counts as a lesion."""
    gradient: Floats
    penalty: Floats
    inverse_hessian: Floats


def _project(field: Floats, grid: Grid) -> Floats:
    """The cosine sums of a vector field."""
    return per_axis(field, [matrix.T for matrix in _cosines(grid)]).ravel()


def _spread(values: Floats, voxels: NDArray[np.intp], grid: Grid) -> Floats:
    """With 0 in the other voxels."""
    dense = np.zeros(grid.shape, np.float32)
    dense.ravel()[voxels] = values
    return dense


def _inverse(matrix: Floats) -> Floats:
    """Of a positive definite matrix, in about half the time of `np.linalg.inv`."""
    root = _inverse_of_lower(np.linalg.cholesky(matrix)).astype(np.float32)
    return root.T @ root


def _inverse_of_lower(triangle: Floats) -> Floats:
    half = len(triangle) // 2
    if half < 50:
        return np.linalg.inv(triangle)
    inverse = np.zeros_like(triangle)
    first = inverse[:half, :half] = _inverse_of_lower(triangle[:half, :half])
    second = inverse[half:, half:] = _inverse_of_lower(triangle[half:, half:])
    inverse[half:, :half] = -second @ triangle[half:, :half] @ first
    return inverse


@cache
def _solver(tracer: Tracer) -> _Solver:
    looks = appearance(tracer)
    nominal = at_resolution(looks.healthy, NOMINAL_FWHM_MM)
    level = float(nominal[looks.near_brain].mean())
    gradient = np.stack(np.gradient(nominal / level, *BOX.spacing_mm)).astype(np.float32)
    box = tuple(slice(index.min(), index.max() + 1) for index in np.nonzero(looks.near_brain))
    near_brain = looks.near_brain[box]
    grid = Grid(near_brain.shape, BOX.affine @ scaling(shift=[part.start for part in box]))
    voxels, gradient = np.flatnonzero(near_brain), gradient[:, *box] * near_brain

    size = int(np.prod(ORDERS))
    pairs = [np.einsum("ni,nj->ijn", m, m).reshape(-1, len(m)) for m in _cosines(grid)]
    blocks = np.zeros((3, size, 3, size))
    for a, b in combinations_with_replacement(range(3), 2):
        sums = per_axis(gradient[a] * gradient[b], pairs).reshape(np.repeat(ORDERS, 2))
        blocks[a, :, b] = blocks[b, :, a] = sums.transpose(0, 2, 4, 1, 3, 5).reshape(size, size)
    hessian = blocks.reshape(3 * size, 3 * size)

    # The gains are fitted with the warp: what they can explain is no evidence of a displacement.
    images = (_spread(row, voxels, grid) for row in looks.basis.rows)
    cross = np.stack([_project(gradient * image, grid) for image in images])
    hessian = np.block([[hessian, cross.T], [cross, looks.basis.gram]])

    waves = np.pi * np.indices(ORDERS) / np.reshape(_LENGTH_MM, (3, 1, 1, 1))
    penalty = np.tile(_STIFFNESS * (waves**2).sum(axis=0).ravel() ** 2, 3) + 0.01
    hessian[np.diag_indices(len(penalty))] += penalty
    kernels = map(kernel, BOX.shape, _LESION_FWHM_MM * SIGMA_PER_FWHM / BOX.spacing_mm)
    neighbourhood = [matrix[part, part] for matrix, part in zip(kernels, box, strict=True)]
    return _Solver(
        grid,
        voxels,
        neighbourhood,
        gradient,
        penalty.astype(np.float32),
        _inverse(hessian),
    )


def fit_warp(scan: Volume, affine: Floats, tracer: Tracer) -> Transform:
    """Add a warp to an affine that already fits."""
    looks, solver = appearance(tracer), _solver(tracer)
    grid, voxels = solver.grid, solver.voxels
    basis, to_index = looks.basis.rows, np.linalg.inv(scan.affine) @ affine
    warp = np.zeros((3, *ORDERS), np.float32)

    def sample() -> Floats:
        indices = Transform(to_index, warp).on(grid)
        return interpolate(scan.data, indices.reshape(3, -1).take(voxels, axis=1))

    def local(values: Floats) -> Floats:
        return per_axis(_spread(values, voxels, grid), solver.neighbourhood).take(voxels)

    values = sample()
    known = ~np.isnan(values)
    level = float(values[known].sum() / max(known.sum(), 1)) or 1.0
    gains = looks.basis.fit(values / level, known)
    change = np.zeros(len(solver.inverse_hessian), np.float32)
    for step in range(_STEPS):
        expected = gains @ basis
        error = (sample() if step else values) / level - expected
        error[np.isnan(error)] = 0
        # An error that keeps its sign over a neighbourhood is a lesion, not a misplaced edge. It is
        # taken out as a local gain, and what is left there has less pull.
        gain = local(error * expected) / (local(expected**2 * known) + 0.02)
        # The floor keeps out subnormal numbers, which are slow to multiply.
        weight = np.exp(np.maximum(-0.5 * (gain / _LESION_GAIN) ** 2, -20))
        pull = (error - gain * expected * known) * weight
        on_warp = _project(solver.gradient * _spread(pull, voxels, grid), grid)
        on_warp += solver.penalty * warp.ravel()
        change *= _MOMENTUM
        change += solver.inverse_hessian @ np.concatenate([on_warp, basis @ pull])
        warp -= change[: warp.size].reshape(warp.shape)
        gains += change[warp.size :]
    return Transform(affine, warp)
