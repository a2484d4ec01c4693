"""Options that several commands share."""

from typing import Annotated

import typer

from parkpet.orchestrator.channel import Address


def _address(text: str) -> Address:
    try:
        return Address.parse(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def address_option(purpose: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(
        parser=_address, metavar="HOST:PORT", help=purpose
    )
    return option


Models = Annotated[
    str | None,
    typer.Option(
        envvar="PARKPET_MODELS",
        metavar="DIR|reference",
        help="A model repository, or `reference` for the models trained on simulated scans.",
    ),
]
Triton = Annotated[Address | None, address_option("Run the networks on this Triton server.")]


def required(models: str | None) -> str:
    if not models:
        raise typer.BadParameter(
            "choose the models. `--models reference` takes the ones that ship with parkpet, which "
            "were trained on simulated scans and say nothing about patients. For your own, run "
            "`parkpet train cohort.csv --out RUN` and `parkpet export RUN --out DIR`, then give "
            "`--models DIR`.",
            param_hint="--models",
        )
    return models
