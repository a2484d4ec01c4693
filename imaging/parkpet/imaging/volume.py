"""Voxels and the geometry that places them, in RAS millimetres."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from parkpet.imaging.interpolation import CHUNK_POINTS, interpolate

Floats = NDArray[np.floating[Any]]
Mask = NDArray[np.bool_]


def transform(affine: Floats, points: Floats) -> Floats:
    """Apply a 4×4 affine to points whose first axis holds the three coordinates."""
    moved = affine[:3, :3] @ points.reshape(3, -1)
    moved += affine[:3, 3:]
    return moved.reshape(points.shape)


def scaling(scale: ArrayLike = 1.0, shift: ArrayLike = 0.0) -> Floats:
    """The 4×4 affine that scales each axis and then shifts."""
    affine = np.eye(4)
    affine[range(3), range(3)] = scale
    affine[:3, 3] = shift
    return affine


def rotation(degrees: ArrayLike) -> Floats:
    """The 4×4 affine that turns about the fixed x, y and z axes, in that order."""
    affine = np.eye(4)
    for (i, j), angle in zip([(1, 2), (2, 0), (0, 1)], np.radians(degrees), strict=True):
        cos, sin = np.cos(angle), np.sin(angle)
        affine[[i, j]] = np.array([[cos, -sin], [sin, cos]]) @ affine[[i, j]]
    return affine


@dataclass(frozen=True, eq=False)
class Grid:
    """Where voxels lie: `affine` takes an index to the centre of that voxel."""

    shape: tuple[int, ...]
    affine: Floats

    @property
    def spacing_mm(self) -> Floats:
        spacing: Floats = np.linalg.norm(self.affine[:3, :3], axis=0)
        return spacing

    def points(self) -> Floats:
        """Every voxel's centre, with shape (3, *shape)."""
        return transform(self.affine, np.indices(self.shape, dtype=np.float64))


@dataclass(frozen=True, eq=False)
class Volume:
    """A 3D image. NaN marks a voxel that was not measured."""

    data: Floats
    affine: Floats

    @property
    def grid(self) -> Grid:
        return Grid(self.data.shape, self.affine)

    def sample(self, points: Floats, outside: float = np.nan) -> Floats:
        """Interpolate linearly at points in millimetres."""
        return interpolate(self.data, transform(np.linalg.inv(self.affine), points), outside)

    def resampled(self, grid: Grid, outside: float = np.nan) -> Self:
        """Interpolate linearly onto another grid in the same space."""
        to_index = np.linalg.inv(self.affine) @ grid.affine
        source = self.data if self.data.flags.forc else self.data.copy()
        data = np.empty(grid.shape, source.dtype)
        depth = math.ceil(CHUNK_POINTS / data[0].size)
        first_slab = Grid((depth, *grid.shape[1:]), to_index).points()
        for start in range(0, len(data), depth):
            slab = data[start : start + depth]
            indices = first_slab[:, : len(slab)] + start * to_index[:3, 0].reshape(3, 1, 1, 1)
            slab[:] = interpolate(source, indices, outside)
        return type(self)(data, grid.affine)

    def moved(self, motion: Floats) -> Self:
        """The same voxels, placed elsewhere by a 4×4 affine."""
        return type(self)(self.data, motion @ self.affine)

    def cropped(self, points: Floats) -> Self:
        """The smallest box of voxels that holds those of `points` which are in the image."""
        indices = transform(np.linalg.inv(self.affine), points).reshape(3, -1)
        last = np.array(self.data.shape) - 1
        low = np.clip(np.floor(indices.min(axis=1)), 0, last).astype(int)
        high = np.clip(np.ceil(indices.max(axis=1)), 0, last).astype(int)
        box = tuple(map(slice, low, high + 1))
        return type(self)(self.data[box], self.affine @ scaling(shift=low))
