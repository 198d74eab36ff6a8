"""Converts protobuf messages to and from JSON, and parses them from query strings."""

import asyncio
import json
import re
from collections.abc import Iterable
from typing import Any

from google.protobuf import json_format
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from stapes.errors import InvalidInputError

MAX_MESSAGE_BYTES = 4 << 20  # the same limit as gRPC
MAX_INLINE_BYTES = 1 << 14  # larger messages use a thread, to keep the event loop responsive
FAILED_FIELD_PATTERN = re.compile(r"Failed to parse (\w+) field: ")
UNKNOWN_FIELD_PATTERN = re.compile(r'Message type "[\w.]+" has no field named "([A-Za-z_]{1,40})"')


async def encode_json(message: Message) -> str:
    if message.ByteSize() < MAX_INLINE_BYTES:
        return _serialize_message(message)
    return await asyncio.to_thread(_serialize_message, message)


async def parse_json(text: str | bytes, descriptor: Descriptor) -> Any:
    if len(text) < MAX_INLINE_BYTES:
        return _parse_json_text(text, descriptor)
    return await asyncio.to_thread(_parse_json_text, text, descriptor)


def parse_query(pairs: Iterable[tuple[str, str]], descriptor: Descriptor) -> Any:
    """Parses `pairs`, each (dotted field path, value), into a message of type `descriptor`."""
    fields: dict[str, Any] = {}
    for name, value in pairs:
        _set_field(fields, _resolve_field_path(name, descriptor), value)
    return _parse_fields(fields, descriptor)


def _serialize_message(message: Message) -> str:
    fields = json_format.MessageToDict(message, always_print_fields_with_no_presence=True)
    return json.dumps(fields, ensure_ascii=False, separators=(",", ":"))


def _parse_json_text(text: str | bytes, descriptor: Descriptor) -> Any:
    try:
        fields = json.loads(text)
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise InvalidInputError(f"{descriptor.name} must be a JSON object")
    return _parse_fields(fields, descriptor)


def _parse_fields(fields: dict[str, Any], descriptor: Descriptor) -> Any:
    # Errors name the field but never quote its value.
    path: list[str] = []
    try:
        return json_format.ParseDict(fields, GetMessageClass(descriptor)())
    except (json_format.ParseError, TypeError, ValueError, OverflowError) as error:
        detail = str(error)
    while match := FAILED_FIELD_PATTERN.match(detail):
        detail, path = detail[match.end() :], [*path, match[1]]
    if match := UNKNOWN_FIELD_PATTERN.match(detail):
        path.append(match[1])
        raise InvalidInputError(f"{'.'.join(path)} is not a field of {descriptor.name}")
    raise InvalidInputError(f"{'.'.join(path) or descriptor.name} has an invalid value")


def _resolve_field_path(key: str, descriptor: Descriptor) -> list[FieldDescriptor]:
    path: list[FieldDescriptor] = []
    for part in key.split("."):
        parent = path[-1].message_type if path else descriptor
        fields = parent.fields if parent else []
        if not (field := next((f for f in fields if part in (f.name, f.json_name)), None)):
            safe_name = key if re.fullmatch("[A-Za-z_.]{1,80}", key) else "a name in the query"
            raise InvalidInputError(f"{safe_name} is not a field of {descriptor.name}")
        path.append(field)
    return path


def _set_field(fields: dict[str, Any], path: list[FieldDescriptor], raw_value: str) -> None:
    field, *subpath = path
    booleans = {"true": True, "false": False} if field.type == field.TYPE_BOOL else {}
    value: object = {} if subpath else booleans.get(raw_value.lower(), raw_value)
    if field.is_repeated:
        items = fields.setdefault(field.name, [])
        if not (subpath and items) or (subpath[0].name in items[-1] and not subpath[0].is_repeated):
            items.append(value)
        target = items[-1]
    else:
        target = fields.setdefault(field.name, value)
    if not (isinstance(target, dict) if subpath else target == value):
        raise InvalidInputError(f"{field.json_name} is set twice")
    if subpath:
        _set_field(target, subpath, raw_value)
