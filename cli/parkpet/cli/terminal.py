"""The terminal: results on standard output, everything else on standard error."""

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

# Without markup, brackets in a user's file name stay text.
output = Console(markup=False, highlight=False, emoji=False)
errors = Console(markup=False, highlight=False, emoji=False, stderr=True)


def progress_bars() -> Progress:
    return Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=errors)
