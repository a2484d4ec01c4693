"""The error for everything that a user can put right, other than a refused scan."""


class ParkpetError(Exception):
    """Its message names the cause and the way out, and holds no patient detail."""
