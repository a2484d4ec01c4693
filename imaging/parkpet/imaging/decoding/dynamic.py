"""One volume from the frames of a series."""

from collections.abc import Callable, Sequence

import numpy as np

from parkpet.imaging.decoding.scan import Scan
from parkpet.imaging.volume import Volume


def combine(
    read_frame: Callable[[int], Volume], count: int, durations: Sequence[float] | None
) -> Scan:
    """Align and average the frames, holding only the reference and one other at a time.

    `durations` are in any one unit, and are used only if every frame has one.
    """
    if count == 1:
        return Scan(read_frame(0))
    # A static scan need not load the registration.
    from parkpet.imaging.registration.motion import realign

    timed = np.array(durations or (), dtype=np.float64)
    is_timed = timed.shape == (count,) and bool(np.all(np.isfinite(timed) & (timed > 0)))
    weights = (timed / timed.max() if is_timed else np.ones(count)).astype(np.float32)
    # Of the longest frames, the last is the least noisy picture of uptake rather than blood flow.
    anchor = int(np.flatnonzero(weights > 0.95)[-1])
    reference = read_frame(anchor)
    total = np.zeros_like(reference.data)
    total_weight = np.zeros_like(reference.data)
    for index, weight in enumerate(weights):
        data = (reference if index == anchor else realign(read_frame(index), reference)).data
        measured = ~np.isnan(data)
        np.add(total, data * weight, out=total, where=measured)
        np.add(total_weight, weight, out=total_weight, where=measured)
    total /= total_weight
    weighting = "weighted by duration" if is_timed else "equally, as their durations are not given"
    return Scan(
        Volume(total, reference.affine),
        (f"{count} frames were aligned and averaged, {weighting}.",),
    )
