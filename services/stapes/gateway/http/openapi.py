"""Builds the OpenAPI document from the route table and the protobuf descriptors."""

from collections.abc import Iterator, Mapping
from importlib.metadata import version
from typing import Any

from google.protobuf.descriptor import Descriptor, FieldDescriptor, MethodDescriptor

from stapes.gateway.http.file_routes import BINARY_MEDIA_TYPE, TEXT_FORMATS
from stapes.gateway.http.openai_form import RESPONSE_FORMATS
from stapes.gateway.http.rest import JSON_MEDIA_TYPE, NDJSON_MEDIA_TYPE
from stapes.gateway.routes import OPENAI_METHOD, Method
from stapes.gateway.rpc_descriptors import RPCS
from stapes.v1.interaction_pb2 import UploadAudioRequest

Schema = dict[str, Any]

STRING_SCHEMA: Schema = {"type": "string"}
BINARY_SCHEMA: Schema = {"type": "string", "format": "binary"}
BINARY_BODY: Schema = {BINARY_MEDIA_TYPE: BINARY_SCHEMA}
WELL_KNOWN_SCHEMAS: dict[str, Schema] = {
    "google.protobuf.Duration": STRING_SCHEMA | {"pattern": r"^-?\d+(\.\d+)?s$"},
    "google.protobuf.Timestamp": STRING_SCHEMA | {"format": "date-time"},
}
SCALAR_SCHEMAS: dict[int, Schema] = {
    FieldDescriptor.CPPTYPE_BOOL: {"type": "boolean"},
    FieldDescriptor.CPPTYPE_DOUBLE: {"type": "number"},
    FieldDescriptor.CPPTYPE_FLOAT: {"type": "number"},
    FieldDescriptor.CPPTYPE_INT32: {"type": "integer"},
    FieldDescriptor.CPPTYPE_UINT32: {"type": "integer", "minimum": 0},
    FieldDescriptor.CPPTYPE_INT64: STRING_SCHEMA | {"format": "int64"},
    FieldDescriptor.CPPTYPE_UINT64: STRING_SCHEMA | {"format": "uint64"},
    FieldDescriptor.CPPTYPE_STRING: STRING_SCHEMA,
}
ERROR_PROPERTIES = {"code": {"type": "integer"}, "status": STRING_SCHEMA, "message": STRING_SCHEMA}


def build_openapi_document(methods: Mapping[str, Method]) -> Schema:
    schemas = {"Error": _build_object_schema({"error": _build_object_schema(ERROR_PROPERTIES)})}
    paths: dict[str, Schema] = {}
    for name, method in methods.items():
        http_method, path = method.route.split()
        if name == OPENAI_METHOD:
            operation = _build_openai_operation()
        else:
            operation = _build_operation(RPCS[name], http_method, path, schemas)
        if method.rule.scopes:
            operation["summary"] = f"Scope: {' and '.join(sorted(method.rule.scopes))}"
        paths.setdefault(path, {})[http_method.lower()] = operation
    description = "The JSON form of protos/stapes/v1, whose comments describe each field."
    security_schemes = {"key": {"type": "http", "scheme": "bearer"}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "Stapes", "version": version("stapes"), "description": description},
        "security": [{"key": []}],
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": security_schemes},
    }


def _build_operation(rpc: MethodDescriptor, http_method: str, path: str, schemas: Schema) -> Schema:
    body = _build_content({JSON_MEDIA_TYPE: _register_message(rpc.input_type, schemas)})
    output = _register_message(rpc.output_type, schemas)
    outputs = {NDJSON_MEDIA_TYPE if rpc.server_streaming else JSON_MEDIA_TYPE: output}
    parameters = list(_build_parameters(rpc.input_type, path, schemas))
    path_parameters = [parameter for parameter in parameters if parameter["in"] == "path"]
    operation: Schema = {"operationId": rpc.name, "tags": [rpc.containing_service.name]}
    has_body = http_method == "POST" and "{id}" not in path
    match rpc.name:
        case _ if rpc.client_streaming and rpc.server_streaming:
            usage = f"A WebSocket. Send {rpc.input_type.name} as JSON, and audio as binary frames."
            upgrade = {"description": usage} | _build_content(outputs)
            return operation | {"responses": {"101": upgrade}}
        case "UploadAudio":
            body = _build_content(BINARY_BODY)
            header = UploadAudioRequest.Header.DESCRIPTOR
            parameters = list(_build_parameters(header, path, schemas))
        case "CreateInteraction":
            body["content"][BINARY_MEDIA_TYPE] = {"schema": BINARY_SCHEMA}
            body["description"] = "JSON; or the audio itself, with the fields in the query."
        case "ReadAudio":
            outputs = BINARY_BODY
            parameters.append({"name": "Range", "in": "header", "schema": STRING_SCHEMA})
        case "ReadTranscript":
            outputs = {JSON_MEDIA_TYPE: output}
            outputs |= {media_type: STRING_SCHEMA for media_type, _ in TEXT_FORMATS.values()}
            formats = STRING_SCHEMA | {"enum": ["json", *TEXT_FORMATS]}
            parameters.append({"name": "format", "in": "query", "schema": formats})
        case "UploadLanguageModel":
            body, parameters = _build_content(BINARY_BODY), path_parameters
        case "AdaptSpeaker":
            body = _build_form_body({"text": STRING_SCHEMA, "audio": BINARY_SCHEMA})
            body["description"] = "For each clip, its text and then its audio."
            parameters = path_parameters
        case _ if has_body:
            parameters = path_parameters
    if has_body:
        operation["requestBody"] = body
    error = _build_content({JSON_MEDIA_TYPE: {"$ref": "#/components/schemas/Error"}})
    responses = {
        "200": {"description": rpc.output_type.name} | _build_content(outputs),
        "default": {"description": "A failure"} | error,
    }
    return operation | {"parameters": parameters, "responses": responses}


def _build_openai_operation() -> Schema:
    text_fields = dict.fromkeys(("model", "language", "prompt", "profile"), STRING_SCHEMA)
    text_fields["response_format"] = STRING_SCHEMA | {"enum": list(RESPONSE_FORMATS)}
    return {
        "operationId": "CreateTranscription",
        "tags": ["OpenAI"],
        "requestBody": _build_form_body({"file": BINARY_SCHEMA} | text_fields),
        "responses": {"200": {"description": "As in OpenAI's API"}},
    }


def _build_parameters(
    descriptor: Descriptor, path: str, schemas: Schema, prefix: str = ""
) -> Iterator[Schema]:
    for field in descriptor.fields:
        name, message_type = prefix + field.json_name, field.message_type
        if not message_type or message_type.full_name in WELL_KNOWN_SCHEMAS:
            source = {"in": "path", "required": True} if f"{{{name}}}" in path else {"in": "query"}
            yield {"name": name, **source, "schema": _build_schema(field, schemas)}
        elif not field.is_repeated:
            yield from _build_parameters(message_type, path, schemas, f"{name}.")


def _register_message(descriptor: Descriptor, schemas: Schema) -> Schema:
    """Adds `descriptor` to `schemas` and returns a `$ref`, or inlines a well-known type."""
    if descriptor.full_name in WELL_KNOWN_SCHEMAS:
        return WELL_KNOWN_SCHEMAS[descriptor.full_name]
    name = descriptor.full_name.removeprefix("stapes.v1.")
    if name not in schemas:
        schemas[name] = {}  # a placeholder that ends the recursion if the message contains itself
        properties = {field.json_name: _build_schema(field, schemas) for field in descriptor.fields}
        schemas[name] = _build_object_schema(properties)
    return {"$ref": f"#/components/schemas/{name}"}


def _build_schema(field: FieldDescriptor, schemas: Schema) -> Schema:
    if (entry := field.message_type) and entry.GetOptions().map_entry:
        return {"type": "object", "additionalProperties": _build_schema(entry.fields[1], schemas)}
    if field.message_type:
        schema = _register_message(field.message_type, schemas)
    elif field.enum_type:
        schema = STRING_SCHEMA | {"enum": [value.name for value in field.enum_type.values]}
    elif field.type == field.TYPE_BYTES:
        schema = STRING_SCHEMA | {"format": "byte"}
    else:
        schema = SCALAR_SCHEMAS[field.cpp_type]
    return {"type": "array", "items": schema} if field.is_repeated else schema


def _build_object_schema(properties: Schema) -> Schema:
    return {"type": "object", "properties": properties}


def _build_form_body(fields: Schema) -> Schema:
    return _build_content({"multipart/form-data": _build_object_schema(fields)})


def _build_content(schemas: Schema) -> Schema:
    return {"content": {media_type: {"schema": schema} for media_type, schema in schemas.items()}}
