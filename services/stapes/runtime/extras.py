"""Imports of optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager

from stapes.errors import MissingExtraError


@contextmanager
def require_extra(extra: str) -> Iterator[None]:
    """Converts a `ModuleNotFoundError` in the block to an error that names `extra`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"{error.name} is missing: install the `{extra}` extra with pip install '.[{extra}]'"
        ) from None
