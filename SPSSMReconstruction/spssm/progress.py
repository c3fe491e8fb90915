"""How long work tells its caller where it is."""

from collections.abc import Callable

Progress = Callable[[float, str], None]
"""Called with the fraction done and the name of the step."""


def silent(fraction: float, step: str) -> None:
    """The default `Progress`."""
