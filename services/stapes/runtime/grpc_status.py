"""Conversion between Stapes errors and gRPC statuses."""

import logging
import traceback
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from typing import Any

import grpc
from grpc import StatusCode

from stapes import errors
from stapes.errors import StapesError, UnavailableError

STATUS_CODES: dict[type[StapesError], StatusCode] = {
    errors.InvalidInputError: StatusCode.INVALID_ARGUMENT,
    errors.OverloadedError: StatusCode.RESOURCE_EXHAUSTED,
    errors.IdleError: StatusCode.DEADLINE_EXCEEDED,
    errors.NotFoundError: StatusCode.NOT_FOUND,
    errors.UnauthenticatedError: StatusCode.UNAUTHENTICATED,
    errors.PermissionDeniedError: StatusCode.PERMISSION_DENIED,
    errors.StateError: StatusCode.FAILED_PRECONDITION,
    errors.ConflictError: StatusCode.ABORTED,
    errors.UnavailableError: StatusCode.UNAVAILABLE,
    errors.StorageError: StatusCode.UNAVAILABLE,
    errors.StorageFullError: StatusCode.RESOURCE_EXHAUSTED,
}
# gRPC itself reports these when a connection or a proxy fails during a call.
CONNECTION_ERROR_CODES = (StatusCode.CANCELLED, StatusCode.UNKNOWN, StatusCode.INTERNAL)
ERROR_TYPE_KEY = "stapes-error"  # trailing metadata that distinguishes errors with one code
SERVER_OPTIONS = [
    ("grpc.so_reuseport", 0),  # otherwise a second server silently shares the port
    # Both peers ping, so that a dead connection is detected in seconds and its stream resumed.
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
    ("grpc.http2.max_pings_without_data", 0),
]
log = logging.getLogger(__name__)
ServicerContext = grpc.aio.ServicerContext[Any, Any]
_current_context: ContextVar[ServicerContext | None] = ContextVar("context", default=None)


def get_status_code(error: Exception) -> StatusCode:
    codes = (STATUS_CODES[base] for base in type(error).__mro__ if base in STATUS_CODES)
    return next(codes, StatusCode.INTERNAL)


def serialize_error(error: Exception) -> tuple[str, str]:
    """Returns the type name and the safe message that represent `error` on the wire."""
    error_type = type(error) if isinstance(error, StapesError) else StapesError
    return error_type.__name__, get_safe_error_message(error)


def deserialize_error(type_name: str, message: str) -> StapesError:
    error_type: type[StapesError] = getattr(errors, type_name, StapesError)
    return error_type(message)


def get_error_type_name(rpc_error: grpc.RpcError) -> str | None:
    metadata: Any = rpc_error.trailing_metadata() or ()
    return next((value for key, value in metadata if key == ERROR_TYPE_KEY), None)


def convert_rpc_error(rpc_error: grpc.RpcError, address: str) -> StapesError:
    code, details = rpc_error.code(), str(rpc_error.details())
    if type_name := get_error_type_name(rpc_error):
        return deserialize_error(type_name, details)
    if code == StatusCode.UNAVAILABLE and "verif" in details.lower():
        cause = "has a hostname mismatch or an untrusted issuer: check STAPES_CA_FILE"
        return UnavailableError(f"the certificate of {address} {cause}")
    if code == StatusCode.UNAVAILABLE:
        return UnavailableError(f"cannot reach a Stapes server at {address}")
    if code in CONNECTION_ERROR_CODES:
        return UnavailableError(f"the connection to {address} was lost")
    matches = (error_type(details) for error_type, c in STATUS_CODES.items() if c == code)
    return next(matches, StapesError(f"{address} returned {code.name}: {details}"))


@contextmanager
def translate_rpc_errors(address: str) -> Iterator[None]:
    try:
        yield
    except grpc.RpcError as failure:
        raise convert_rpc_error(failure, address) from None


def get_remaining_seconds() -> float | None:
    """Returns the seconds until the current call's deadline, or None if there is no deadline."""
    context = _current_context.get()
    return context.time_remaining() if context else None


@asynccontextmanager
async def abort_on_error(context: ServicerContext) -> AsyncIterator[None]:
    _current_context.set(context)
    try:
        yield
    except grpc.aio.BaseError:
        pass  # a write failed because the caller disconnected
    except Exception as error:
        type_name, message = serialize_error(error)
        await context.abort(get_status_code(error), message, ((ERROR_TYPE_KEY, type_name),))


def get_safe_error_message(error: Exception) -> str:
    """Returns the message of a `StapesError`. Logs any other `error`, and returns only its type."""
    if isinstance(error, StapesError):
        return str(error)
    stack_trace = "".join(traceback.format_tb(error.__traceback__))
    log.error("failed with %s\n%s", type(error).__name__, stack_trace)
    return f"internal error: {type(error).__name__}"
