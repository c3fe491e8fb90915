"""The error that users are meant to read."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Input that cannot be used. The message is one line that names the cause."""


REFUSALS = (InputError, OSError, MemoryError)
"""What ends in `one_line`. Anything else is a fault of ours, and keeps its traceback."""


def one_line(error: BaseException) -> str:
    if isinstance(error, MemoryError):
        return "there is not enough memory for this input"
    return " ".join(str(error).split())


@contextmanager
def about(place: object) -> Iterator[None]:
    """Say which file or view a refusal concerns."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from error
