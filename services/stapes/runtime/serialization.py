"""MessagePack encoding of dataclasses by their wire tags. Only declared types can be decoded."""

from collections.abc import Callable
from dataclasses import is_dataclass
from functools import cache
from types import UnionType
from typing import Any, Union, get_args, get_origin

import msgspec
import numpy as np

from stapes.core.wire_tags import FIELD_TAGS, TYPE_TAGS

SCALAR_TYPES = {str, int, float, bool, type(None)}


def encode_value(value: object) -> bytes:
    return msgspec.msgpack.encode(_convert_to_builtins(value))


def decode_value(data: bytes | memoryview, value_type: Any) -> Any:
    """Returns the `value_type` instance that `data` encodes. Its arrays are read-only."""
    builtins = _build_resolver(value_type)(msgspec.msgpack.decode(data))
    return msgspec.convert(builtins, value_type, dec_hook=_restore_range_or_array)


@cache
def find_tagged_type(type_tag: str, union: Any) -> Any:
    return {TYPE_TAGS[member]: member for member in get_args(union)}[type_tag]


def _convert_to_builtins(value: Any) -> Any:
    if is_dataclass(value):
        pairs = ((tag, getattr(value, name)) for name, tag in FIELD_TAGS[type(value)].items())
        return {tag: v if type(v) in SCALAR_TYPES else _convert_to_builtins(v) for tag, v in pairs}
    if isinstance(value, tuple | list):
        return [_convert_to_builtins(item) for item in value]
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, value.tobytes()
    if isinstance(value, range):
        return value.start, value.stop
    return value.item() if isinstance(value, np.generic) else value


@cache
def _build_resolver(annotation: Any) -> Callable[[Any], Any]:
    """Returns a function that replaces wire tags with field names, and drops unknown tags."""
    origin, resolvers = get_origin(annotation), list(map(_build_resolver, get_args(annotation)))
    if origin in (Union, UnionType):  # always `X | None`
        return lambda value: value and resolvers[0](value)
    if origin is list or (origin is tuple and ... in get_args(annotation)):
        return lambda values: list(map(resolvers[0], values))
    if origin is tuple:
        return lambda values: [resolve(v) for resolve, v in zip(resolvers, values, strict=True)]
    if (tags := FIELD_TAGS.get(annotation)) is None:
        return lambda value: value
    plan = [(tags[n], n, _build_resolver(hint)) for n, hint in annotation.__annotations__.items()]
    return lambda value: {name: resolve(value[tag]) for tag, name, resolve in plan if tag in value}


def _restore_range_or_array(value_type: Any, encoded_fields: Any) -> Any:
    if value_type is range:
        return range(*encoded_fields)
    dtype, shape, data = encoded_fields
    return np.frombuffer(data, dtype).reshape(shape)
