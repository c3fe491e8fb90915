"""The keys of JSON files that people edit."""

import difflib
from collections.abc import Iterable, Sequence

from spssm.errors import InputError


def refuse_misspelt(keys: Iterable[str], known: Sequence[str]) -> None:
    """Other programs may add keys, but a misspelt one of ours would silently change the fit."""
    for key in keys:
        meant = difflib.get_close_matches(key.lower(), known, n=1, cutoff=0.8)
        # A key such as `camera_id` adds a word of its own to one of ours.
        extends = meant and meant[0] in key.lower() and len(key) > len(meant[0]) + 1
        if meant and not extends and key not in known:
            raise InputError(f"unknown key {key!r}: did you mean {meant[0]!r}?")
