"""Calls every RPC in the protos and every HTTP route in the OpenAPI document on a server.

It does not read the server's route table, so it also covers methods that are added later.
"""

import json
import ssl
from dataclasses import dataclass
from pathlib import Path

import grpc
import httpx
from google.protobuf.json_format import MessageToDict
from google.protobuf.message_factory import GetMessageClass
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from stapes.gateway.rpc_descriptors import RPCS

WATCH_METHOD = "WatchInteraction"  # streams until the interaction ends, so the probe cancels it
TIMEOUT_SECONDS = 120


@dataclass(frozen=True)
class ServerEndpoint:
    grpc_address: str  # HOST:PORT
    http_url: str
    ca_file: Path | None = None

    def open_channel(self):
        if not self.ca_file:
            return grpc.insecure_channel(self.grpc_address)
        credentials = grpc.ssl_channel_credentials(self.ca_file.read_bytes())
        return grpc.secure_channel(self.grpc_address, credentials)

    def open_http_client(self, key=""):
        return httpx.Client(
            base_url=self.http_url,
            headers={"Authorization": f"Bearer {key}"} if key else {},
            verify=self._create_ssl_context() or False,
            timeout=TIMEOUT_SECONDS,
            limits=httpx.Limits(keepalive_expiry=TIMEOUT_SECONDS),
            trust_env=False,
        )

    def open_websocket(self, path, key="", **options):
        """Returns a WebSocket to `path` that sends `key` as a subprotocol, as browsers must."""
        options = {"subprotocols": ["stapes.v1", *([f"bearer.{key}"] if key else [])]} | options
        url = self.http_url.replace("http", "ws", 1) + path
        return connect(url, ssl=self._create_ssl_context(), proxy=None, max_queue=None, **options)

    def _create_ssl_context(self):
        return self.ca_file and ssl.create_default_context(cafile=self.ca_file)


@dataclass(frozen=True)
class CallResult:
    transport: str  # "grpc" or "http"
    method: str
    has_id: bool
    status: str  # the name of a gRPC status code
    error: str
    body: bytes  # all response data except the error


def call_all_methods(endpoint, key, interaction_id, text="", skipped_methods=(), profile=""):
    """Calls each method with an empty request, and with `interaction_id` in each id field.

    If given, `profile` is also sent in each profile name field, and `text` in each other string
    field. `skipped_methods` holds method names without the service.
    Yields a CallResult per call.
    """
    with endpoint.open_channel() as channel, endpoint.open_http_client(key) as http_client:
        routes = {
            operation["operationId"]: (http_method.upper(), path)
            for path, operations in http_client.get("/openapi.json").json()["paths"].items()
            for http_method, operation in operations.items()
        }
        for name, rpc in RPCS.items():
            route = routes.pop(rpc.name)
            requests = (
                _build_requests(rpc, interaction_id, text, profile)
                if rpc.name not in skipped_methods
                else ()
            )
            for request, has_id in requests:
                outcome = _call_grpc_method(channel, name, rpc, request, key)
                yield CallResult("grpc", rpc.name, has_id, *outcome)
                if rpc.client_streaming and rpc.server_streaming:
                    outcome = _call_websocket_route(endpoint, route[1], request, key)
                else:
                    outcome = _call_rest_route(http_client, *route, request)
                yield CallResult("http", rpc.name, has_id, *outcome)
        audio = text.encode() or b"not audio"
        for name, (http_method, path) in routes.items():  # the routes that have no RPC
            form = {"files": {"file": audio}, "data": {"model": text, "language": text}}
            response = http_client.request(
                http_method, path.replace("{id}", interaction_id), **form
            )
            yield CallResult("http", name, "{id}" in path, *_parse_http_response(response))
        response = http_client.post("/transcripts", content=audio)
        yield CallResult("http", "UploadAudio", False, *_parse_http_response(response))


def _build_requests(rpc, interaction_id, text, profile):
    message_class = GetMessageClass(rpc.input_type)
    # An enum, such as a token's purpose, may change how the id is handled.
    choices = [
        {field.name: value.number}
        for field in rpc.input_type.fields
        if field.enum_type and not field.is_repeated
        for value in field.enum_type.values[1:]
    ]
    for choice in choices or [{}]:
        yield message_class(**choice), False
        for path in _find_string_fields(rpc.input_type):
            in_list = any(field.is_repeated for field in path)  # such as a command's id
            has_id = "interaction_id" in path[-1].name or (path[-1].name == "id" and not in_list)
            has_profile = path[-1].name == "profile" or (len(path), path[0].name) == (1, "name")
            if value := interaction_id if has_id else (profile if has_profile else "") or text:
                for field in reversed(path):
                    value = {field.name: [value] if field.is_repeated else value}
                yield message_class(**value, **choice), has_id


def _find_string_fields(descriptor, parents=()):
    for field in descriptor.fields:
        message_type = field.message_type
        if field.type == field.TYPE_STRING:
            yield *parents, field
        elif message_type and not message_type.GetOptions().map_entry and field not in parents:
            yield from _find_string_fields(message_type, (*parents, field))


def _append_end_message(request):
    if "end" not in request.DESCRIPTOR.fields_by_name:
        return [request]
    return [request, type(request)(end={})]


def _call_grpc_method(channel, rpc_name, rpc, request, key):
    """Sends `request` on a bidirectional stream; returns the status, error message and body."""
    messages = (message.SerializeToString() for message in _append_end_message(request))
    metadata = [("authorization", f"Bearer {key}")] if key else []
    call, body = channel.stream_stream(rpc_name)(messages, TIMEOUT_SECONDS, metadata), b""
    try:
        for response in call:
            body += response
            if rpc.name == WATCH_METHOD:
                call.cancel()
                break
    except grpc.RpcError as error:
        return error.code().name, error.details(), body
    return "OK", "", body


def _call_websocket_route(endpoint, path, request, key):
    body = ""
    with endpoint.open_websocket(path, key) as socket:
        try:
            for message in _append_end_message(request):
                socket.send(json.dumps(MessageToDict(message)))
        except ConnectionClosed:
            pass  # frames sent before the close can still be read
        try:
            while "error" not in (frame := json.loads(text := socket.recv(TIMEOUT_SECONDS))):
                body += text
        except ConnectionClosed:
            return "OK", "", body.encode()
    return frame["error"]["status"], frame["error"]["message"], body.encode()


def _call_rest_route(http_client, http_method, path, request):
    fields = MessageToDict(request)
    if "{id}" in path:
        path = path.replace("{id}", fields.pop("id", "0" * 32))
    if "{name}" in path:
        path = path.replace("{name}", fields.pop("name", "unnamed"))
    options = {"json": fields} if http_method == "POST" else {"params": fields}
    with http_client.stream(http_method, path, **options) as response:
        if response.is_success and "ndjson" in response.headers["Content-Type"]:
            return "OK", "", next(response.iter_lines()).encode()
        response.read()
        return _parse_http_response(response)


def _parse_http_response(response):
    if response.is_success:
        return "OK", "", response.content
    error = response.json()["error"]
    return error.get("status") or error["code"].upper(), response.text, b""
