"""Configures a server's JSON logging and its tracing."""

import io
import logging
import os
import sys
import traceback

import structlog
from opentelemetry import trace
from structlog.typing import EventDict

COLLECTOR_VARIABLES = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")


def configure_logging(role: str) -> None:
    """Sends JSON logs to stderr: from INFO for Stapes, and from WARNING for libraries."""

    def add_role_and_trace_ids(_logger: object, _level: str, entry: EventDict) -> EventDict:
        span = trace.get_current_span().get_span_context()
        ids = {"trace_id": f"{span.trace_id:032x}", "span_id": f"{span.span_id:016x}"}
        return {**entry, "role": role, **(ids if span.is_valid else {})}

    processors = [
        structlog.stdlib.add_log_level,
        structlog.stdlib.add_logger_name,
        structlog.processors.TimeStamper("iso"),
        add_role_and_trace_ids,
        _redact_exception,
    ]
    formatter = structlog.stdlib.ProcessorFormatter
    structlog.configure(
        [*processors, formatter.wrap_for_formatter],  # type: ignore[list-item]
        logger_factory=structlog.stdlib.LoggerFactory(),
    )
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(
        formatter(structlog.processors.JSONRenderer(), foreign_pre_chain=processors)  # type: ignore[arg-type]
    )
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)  # no payloads
    logging.getLogger("stapes").setLevel(logging.INFO)
    logging.captureWarnings(True)


class LoggingStream(io.TextIOBase):
    """A replacement for stderr that logs each line, so that progress output is JSON too."""

    def write(self, text: str) -> int:
        for line in filter(str.strip, text.splitlines()):
            logging.getLogger("stapes").info("%s", line)
        return len(text)


def configure_tracing(role: str) -> None:
    """Installs the tracer provider for `role`. Export requires one of `COLLECTOR_VARIABLES`."""
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider

    provider = TracerProvider(resource=Resource.create({"service.name": f"stapes-{role}"}))
    if any(map(os.environ.get, COLLECTOR_VARIABLES)):
        from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)


def _redact_exception(_logger: object, _level: str, entry: EventDict) -> EventDict:
    """Returns `entry` with `exc_info` replaced by the exception's type and traceback only."""
    if info := entry.pop("exc_info", None):
        error = info[1] if isinstance(info, tuple) else sys.exception()
        entry["error"] = type(error).__name__
        entry["traceback"] = "".join(traceback.format_tb(error.__traceback__ if error else None))
        # asyncio adds a line with the repr of the task, and so of its error.
        entry["event"] = str(entry["event"]).partition("\n")[0]
    return entry
