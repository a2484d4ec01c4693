"""Voxels and the geometry that places them, in RAS millimetres."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

Floats = NDArray[np.floating[Any]]
Mask = NDArray[np.bool_]


def transform(affine: Floats, points: Floats) -> Floats:
    """Apply a 4×4 affine to points whose first axis holds the three coordinates."""
    moved = affine[:3, :3] @ points.reshape(3, -1) + affine[:3, 3:]
    return moved.reshape(points.shape)


def scaling(scale: ArrayLike = 1.0, shift: ArrayLike = 0.0) -> Floats:
    """The 4×4 affine that scales each axis and then shifts."""
    affine = np.eye(4)
    affine[range(3), range(3)] = scale
    affine[:3, 3] = shift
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
        indices = transform(np.linalg.inv(self.affine), points)
        values: Floats = ndimage.map_coordinates(self.data, indices, order=1, cval=outside)
        return values

    def resampled(self, grid: Grid, outside: float = np.nan) -> Self:
        """Interpolate linearly onto another grid in the same space."""
        to_index = (np.linalg.inv(self.affine) @ grid.affine)[:3]
        data = ndimage.affine_transform(
            self.data, to_index, output_shape=grid.shape, order=1, cval=outside
        )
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
