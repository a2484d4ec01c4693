"""Readings as a table."""

from collections.abc import Iterable

from rich import box
from rich.table import Column, Table

from parkpet.cli.terminal import output
from parkpet.imaging.refusal import Refusal
from parkpet.orchestrator.outputs.text import verdict
from parkpet.v1 import reader_pb2 as pb

_NUMBERS = ("gate", "IPD", "MSA", "PSP", "HMA", "LMA")


def _cells(reading: pb.Reading) -> list[str]:
    indices = (reading.indices.ipd, reading.indices.msa, reading.indices.psp)
    return [
        verdict(reading),
        f"{reading.gate.probability:.2f}",
        *(f"{index:.2f}" if reading.HasField("indices") else "-" for index in indices),
        f"{reading.anomaly.hma:+.0%}",
        f"{reading.anomaly.lma:+.0%}",
    ]


def print_readings(results: Iterable[tuple[str, pb.Reading | Refusal]], heading: str) -> None:
    numbers = (Column(name, justify="right", no_wrap=True) for name in _NUMBERS)
    table = Table(Column(heading, overflow="fold"), "reading", *numbers, box=box.SIMPLE_HEAD)
    notes, last = [], None
    for name, result in results:
        name = name if name.isprintable() else ascii(name)
        if isinstance(result, Refusal):
            table.add_row(name, "refused")
            notes.append(f"{name}: {result.reason}. {result.message}")
        else:
            table.add_row(name, *_cells(result))
            notes += [f"{name}: {assumption}" for assumption in result.quality.assumptions]
            last = result
    if last:
        notes += [
            f'The gate opens at {last.gate.threshold:.2f}. "No pattern" does not mean healthy.',
            "HMA and LMA are the residual map's extremes, against the brain's mean uptake.",
            last.model.notice,
        ]
    if table.rows:
        output.print(table)
        output.print("\n".join(notes), soft_wrap=True)
