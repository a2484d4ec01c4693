"""Slices in any order to whole, evenly spaced frames."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from parkpet.imaging.decoding.dicom.instance import SeriesTags
from parkpet.imaging.decoding.dicom.planes import Plane
from parkpet.imaging.decoding.geometry import check_shape, is_sound, unsound
from parkpet.imaging.refusal import Reason, Refusal
from parkpet.imaging.volume import Floats, scaling

_LPS_TO_RAS = scaling((-1, -1, 1))
_SAME_POSITION_MM = 0.025
_SAME_AXES = 1e-3
_GAP_STEPS = 1.5
_OFF_GRID_STEPS = 0.2  # Positions are often rounded to 0.1 mm.


@dataclass(frozen=True, eq=False)
class Stack:
    frames: list[tuple[Plane, ...]]
    """In order of time, each with its planes in order along the normal."""
    affine: Floats
    """From (column, row, slice) to RAS millimetres."""


def arrange(planes: Sequence[Plane], declared: SeriesTags) -> Stack:
    axes = _in_plane_axes(planes)
    normal = np.cross(*axes.T)
    normal /= np.linalg.norm(normal)
    columns = [_in_time(repeats) for repeats in _by_position(planes, normal)]
    check_shape((*planes[0].pixels.shape, len(columns)))
    positions = np.array([column[0].position for column in columns])
    _check_complete(columns, np.diff(positions @ normal), declared)
    # Taken from the positions and not from the normal, the step keeps a tilted gantry's shear.
    step = (positions[-1] - positions[0]) / (len(columns) - 1)
    _check_even(columns, step)
    affine = np.eye(4)
    affine[:3] = np.column_stack([axes, step, positions[0]])
    if not is_sound(affine):
        raise unsound()
    return Stack(list(zip(*columns, strict=True)), _LPS_TO_RAS @ affine)


def _in_plane_axes(planes: Sequence[Plane]) -> Floats:
    """The steps to the next column and to the next row, as a 3×2 matrix."""
    if any((len(p.position), len(p.orientation), len(p.spacing_mm)) != (3, 6, 2) for p in planes):
        raise unsound()
    geometry = np.array([(*p.orientation, *p.spacing_mm, *p.position) for p in planes])
    directions, spacing_mm = geometry[0, :6].reshape(2, 3).T, geometry[0, 6:8]
    is_orthonormal = np.allclose(directions.T @ directions, np.eye(2), atol=0.02)
    if not (np.isfinite(geometry).all() and is_orthonormal and spacing_mm.min() > 0):
        raise unsound()
    shapes = {plane.pixels.shape for plane in planes}
    if len(shapes) > 1 or np.ptp(geometry[:, :8], axis=0).max() > _SAME_AXES:
        raise _irregular("differ in size or direction")
    # PixelSpacing gives the distance between rows first.
    axes: Floats = directions * spacing_mm[::-1]
    return axes


def _by_position(planes: Sequence[Plane], normal: Floats) -> list[list[Plane]]:
    heights = np.array([plane.position for plane in planes]) @ normal
    order = np.argsort(heights)
    breaks = np.flatnonzero(np.diff(heights[order]) > _SAME_POSITION_MM) + 1
    return [[planes[index] for index in group] for group in np.split(order, breaks)]


def _in_time(repeats: list[Plane]) -> list[Plane]:
    """The images of one position in order, without the copies of a file that was sent twice."""
    unique = {(p.moment, p.instance_uid, p.index, p.slope): p for p in repeats}.values()
    if len({plane.moment for plane in unique}) < len(unique):
        raise _irregular("repeat a position, with no time to tell them apart")
    return sorted(unique, key=lambda plane: plane.moment)


def _check_complete(columns: list[list[Plane]], gaps_mm: Floats, declared: SeriesTags) -> None:
    frames = max(map(len, columns))
    usual_mm = np.quantile(gaps_mm, 0.5, method="lower")
    if gaps_mm.max() > _GAP_STEPS * usual_mm:
        fault = f"has a gap of {gaps_mm.max():.1f} mm among slices {usual_mm:.1f} mm apart"
    elif len(columns) < declared.slices:
        fault = f"has {len(columns)} of its {declared.slices} slices"
    elif min(map(len, columns)) < frames:
        fault = "has frames that lack some of their slices"
    elif frames < declared.frames:
        fault = f"has {frames} of its {declared.frames} frames"
    else:
        return
    raise Refusal(
        Reason.MISSING_SLICES, f"Slices are missing: the series {fault}. Send all of it again."
    )


def _check_even(columns: list[list[Plane]], step: Floats) -> None:
    positions = np.array([[plane.position for plane in column] for column in columns])
    grid = positions[0, 0] + np.arange(len(columns))[:, None, None] * step
    if np.linalg.norm(positions - grid, axis=-1).max() > _OFF_GRID_STEPS * np.linalg.norm(step):
        raise _irregular("are unevenly spaced")


def _irregular(fault: str) -> Refusal:
    return Refusal(
        Reason.BAD_GEOMETRY,
        f"The slices of the series {fault}. Export the original reconstruction again.",
    )
