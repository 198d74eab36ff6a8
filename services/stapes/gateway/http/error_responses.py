"""Converts exceptions to HTTP status codes and JSON error bodies."""

from typing import Any

from aiohttp import web
from grpc import StatusCode

from stapes.errors import StapesError, StorageFullError, TooLongError
from stapes.runtime.grpc_status import get_safe_error_message, get_status_code

HTTP_STATUS_BY_GRPC_CODE = {
    StatusCode.INVALID_ARGUMENT: 400,
    StatusCode.UNAUTHENTICATED: 401,
    StatusCode.PERMISSION_DENIED: 403,
    StatusCode.NOT_FOUND: 404,
    StatusCode.DEADLINE_EXCEEDED: 408,
    StatusCode.FAILED_PRECONDITION: 409,
    StatusCode.ABORTED: 409,
    StatusCode.RESOURCE_EXHAUSTED: 429,
    StatusCode.UNAVAILABLE: 503,
}
HTTP_STATUS_BY_ERROR: dict[type[Exception], int] = {TooLongError: 413, StorageFullError: 507}
OPENAI_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


def build_error_body(error: Exception) -> dict[str, Any]:
    status = get_status_code(error) if isinstance(error, StapesError) else StatusCode.INTERNAL
    code = HTTP_STATUS_BY_ERROR.get(type(error)) or HTTP_STATUS_BY_GRPC_CODE.get(status, 500)
    message = get_safe_error_message(error)
    return {"error": {"code": code, "status": status.name, "message": message}}


def build_error_response(request: web.Request, error: Exception) -> web.Response:
    body = build_error_body(error)
    code, status, message = body["error"].values()
    if request.path.startswith("/v1/"):
        default_type = "invalid_request_error" if code < 500 else "server_error"
        openai_error = {"message": message, "type": OPENAI_ERROR_TYPES.get(code, default_type)}
        body = {"error": openai_error | {"param": None, "code": status.lower()}}
    headers = {"WWW-Authenticate": "Bearer"} if code == 401 else {}
    return web.json_response(body, status=code, headers=headers)
