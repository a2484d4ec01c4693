"""What the speed benchmarks share: their scans, taking turns, and Markdown tables."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from benchmarks.tables import header, row
from parkpet.imaging.volume import Volume
from parkpet.training.phantom.disease import Condition
from parkpet.training.phantom.scanner import centred_grid
from parkpet.training.phantom.subject import Subject

Result = TypeVar("Result")

SEED = 8191
"""No training, tuning or test uses it."""
SMALL, USUAL, LARGE = "128×128×47", "168×168×148", "440×440×160"
_SPACING_MM = {SMALL: (2.34, 2.34, 3.6), USUAL: (2.04, 2.04, 1.5), LARGE: (1.65, 1.65, 1.65)}


def patient(size: str, number: int = 0) -> Volume:
    """An MSA scan, so that the gate opens and every stage runs. The air is noisy too."""
    drawn = Subject.draw(SEED, number, Condition.MSA_P)
    shape, centre = tuple(map(int, size.split("×"))), drawn.scanner.pose[:3] @ (0, -20, 5, 1)
    grid = centred_grid(shape, np.array(_SPACING_MM[size]), centre)
    scanner = replace(drawn.scanner, grid=grid, fwhm_mm=5.5, noise=0.06, stripped=False)
    return replace(drawn, scanner=scanner).scan()


def timed(work: Callable[..., Result], *arguments: object) -> tuple[Result, float]:
    start = time.perf_counter()
    return work(*arguments), time.perf_counter() - start


def in_turns(works: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, list[float]]:
    """The seconds of each run. They take turns, so that a busy moment slows them all alike."""
    times = [[timed(work)[1] for work in works.values()] for _ in range(rounds)]
    return dict(zip(works, np.transpose(times).tolist(), strict=True))


def print_table(caption: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n{caption}")
    header(*columns)
    for cells in rows:
        row(*cells)


def in_ms(*seconds: float) -> list[str]:
    return [f"{round(1000 * each):,}" for each in seconds]
