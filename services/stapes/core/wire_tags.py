"""Explicit wire names for the dataclasses that cross the mesh or reach Triton."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any, TypeVar

T = TypeVar("T", bound=type[Any])
TYPE_TAGS: dict[type, str] = {}
FIELD_TAGS: dict[type, dict[str, str]] = {}  # by field name


def wire_tags(field_tags: str, type_tag: str = "") -> Callable[[T], T]:
    """Returns a decorator that registers `type_tag`, and `field_tags` in field order.

    Tags never change, so that replicas of two releases interoperate during a rolling upgrade.
    """

    def register_tags(cls: T) -> T:
        names = (field.name for field in fields(cls))
        FIELD_TAGS[cls] = dict(zip(names, field_tags.split(), strict=True))
        TYPE_TAGS[cls] = type_tag
        return cls

    return register_tags
