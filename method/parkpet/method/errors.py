"""The error for everything that a user can put right, other than a refused scan."""

from pathlib import Path


class ParkpetError(Exception):
    """Its message names the cause and the way out, and holds no patient detail."""


def require_new_folder(folder: Path) -> None:
    """Nothing that parkpet writes replaces earlier work."""
    if folder.exists() and any(folder.iterdir()):
        raise ParkpetError(f"{folder} is not empty. Give a new folder.")
