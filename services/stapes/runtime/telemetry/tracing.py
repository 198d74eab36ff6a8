"""A span and a metric for each call, and trace propagation between services."""

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import grpc
from opentelemetry import trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from stapes.runtime.grpc_status import get_status_code
from stapes.runtime.telemetry.metrics import CALLS

_tracer = trace.get_tracer("stapes")
_propagator = TraceContextTextMapPropagator()


@contextmanager
def trace_call(method: str, metadata: Iterable[tuple[str, Any]] | None = None) -> Iterator[None]:
    """Records a span and a status metric for `method`. Must be nested in `abort_on_error`."""
    # Only the trace ids: a caller's `tracestate` is free text.
    parent = _propagator.extract({k: v for k, v in metadata or () if k == "traceparent"})
    code = grpc.StatusCode.OK
    with _tracer.start_as_current_span(
        method, parent, trace.SpanKind.SERVER, record_exception=False, set_status_on_exception=False
    ) as span:
        try:
            yield
        except (asyncio.CancelledError, GeneratorExit, grpc.aio.BaseError):
            code = grpc.StatusCode.CANCELLED
            raise
        except Exception as error:
            code = get_status_code(error)
            span.set_status(trace.StatusCode.ERROR, code.name)
            raise
        finally:
            span.set_attribute("rpc.response.status_code", code.name)
            CALLS.labels(method, code.name).inc()


def get_trace_headers() -> dict[str, str]:
    headers: dict[str, str] = {}
    _propagator.inject(headers)
    return headers
