"""Length validation of request fields."""

from collections.abc import Sized
from typing import TypeVar

from stapes.errors import InvalidInputError

S = TypeVar("S", bound=Sized)


def validate_length(field: str, value: S, max_length: int, required: bool = False) -> S:
    """Returns `value`. Raises if its length exceeds `max_length`, or is 0 when `required`."""
    if required and not len(value):
        raise InvalidInputError(f"{field} is empty")
    if len(value) > max_length:
        unit = "characters" if isinstance(value, str) else "entries"
        raise InvalidInputError(f"{field} has {len(value):,} {unit}; the limit is {max_length:,}")
    return value
