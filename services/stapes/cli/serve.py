"""`stapes serve` and `stapes migrate`."""

import logging
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from stapes.app.roles import Role
from stapes.cli import options
from stapes.cli.output import print_message


def _build_option(help_text: str) -> typer.models.OptionInfo:
    return typer.Option(metavar="HOST:PORT", help=help_text)  # type: ignore[no-any-return]


def serve_role(
    role: Annotated[
        Role, typer.Argument(help="One service of the mesh, or all in one.")
    ] = Role.ALL,
    listen: Annotated[str, _build_option("For gRPC. Port 0 picks a free one.")] = "127.0.0.1:50051",
    http: Annotated[
        str | None,
        _build_option("For the console, WebSocket and REST. Default: port 8080, if free."),
    ] = None,
    monitor: Annotated[str | None, _build_option("For /metrics, /livez and /readyz.")] = None,
    model: options.Model = None,
) -> None:
    """Serve the API and the console, and run batch jobs."""
    from stapes.app.process import ServiceProcess
    from stapes.runtime.settings import load_settings
    from stapes.runtime.telemetry.monitor import MonitoringServer
    from stapes.runtime.telemetry.setup import LoggingStream, configure_logging, configure_tracing

    configure_logging(role)
    configure_tracing(role)
    report_status: Callable[[str], None] = print_message  # plain text; other roles log JSON
    if role is not Role.ALL:
        report_status, sys.stderr = logging.getLogger("stapes").info, LoggingStream()
    settings = load_settings(model=model, thread_for_each_clip=role is Role.WORKER or None)
    monitoring = MonitoringServer()
    if monitor:
        report_status(f"metrics at {monitoring.start(monitor)}")
    ServiceProcess(role, settings, listen, http, monitoring, report_status).run()


def migrate_database() -> None:
    """Migrate the database to the current schema. Each server also does so when it starts."""
    from stapes.runtime.settings import load_from_environment
    from stapes.store.database import Database
    from stapes.store.settings import StoreSettings

    Database(load_from_environment(StoreSettings)).close()
    print_message("the database is up to date")
