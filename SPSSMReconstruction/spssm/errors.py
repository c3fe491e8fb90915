"""The error that users are meant to read."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Input that cannot be used. The message is one line that names the cause."""


@contextmanager
def about(place: object) -> Iterator[None]:
    """Say which file or view a refusal concerns."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from error
