"""The `parkpet` command."""

import atexit
import gc
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from parkpet.cli import (
    cohort,
    demo,
    engines,
    evaluate,
    loadtest,
    normals,
    read,
    servers,
    study,
    training,
)
from parkpet.cli.terminal import errors
from parkpet.method.errors import ParkpetError

_TRAINING_PACKAGES = {"onnx", "onnxscript", "sklearn", "torch"}

# Typer's own tracebacks would print local variables, and those hold patient data.
app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (
    demo.demo,
    read.read,
    servers.serve,
    servers.triton,
    loadtest.loadtest,
    training.simulate,
    cohort.cohort,
    training.train,
    training.export,
    evaluate.evaluate,
    study.study,
    normals.normals,
    engines.build_engines,
):
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"parkpet {version('parkpet')}")
        raise typer.Exit


@app.callback()
def _parkpet(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Read brain FDG PET scans for parkinsonian patterns. For research only."""


def main() -> None:
    # Python's last search for cycles, among all that was imported, outlasts a reading.
    atexit.register(gc.freeze)
    try:
        app()
    except ParkpetError as error:
        problem = str(error)
    except OSError as error:
        problem = f"{error.strerror or error}: {error.filename}" if error.filename else str(error)
    except ModuleNotFoundError as error:
        if error.name not in _TRAINING_PACKAGES:
            raise
        problem = "This command needs the train extra. In a checkout, run: pip install '.[train]'"
    errors.print(f"Error: {problem}", soft_wrap=True)
    sys.exit(1)
