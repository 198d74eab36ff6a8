"""Runs `tritonserver`, and restarts it after a worker exit or a certificate renewal.

Triton 2.51 reports ready, but fails every call, after a Python worker exits. It also reads its
certificate only at start-up.
"""

import ctypes
import logging
import math
import os
import random
import secrets
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from stapes.errors import InvalidInputError, UnavailableError
from stapes.runtime.extras import require_extra
from stapes.runtime.settings import Settings
from stapes.runtime.tls import is_loopback, parse_address

with require_extra("triton"):
    import psutil

POLL_SECONDS = 0.2
RENEWAL_JITTER_SECONDS = 3600  # so that replicas do not all restart for a new certificate at once
PR_SET_PDEATHSIG = 1
# HTTP has no TLS, so it keeps only the health checks. gRPC keeps what the client uses.
RESTRICTED_GRPC_APIS = "shared-memory,trace,logging"
RESTRICTED_HTTP_APIS = "inference,metadata,model-config,model-repository,statistics"
log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class ListenAddresses:
    grpc: str
    http: str
    metrics: str


def build_command(addresses: ListenAddresses, repository: Path, settings: Settings) -> list[str]:
    if not settings.mesh_tls_dir and not is_loopback(parse_address(addresses.grpc)[0]):
        raise InvalidInputError(
            "--listen is not a loopback address: set STAPES_MESH_TLS_DIR for TLS"
        )
    if not (executable := shutil.which("tritonserver")):
        raise InvalidInputError("tritonserver is not on the PATH: see scripts/triton.sh")
    credential = f"closed={secrets.token_hex()}"
    options: dict[str, object] = {
        "model-repository": repository,
        "backend-directory": Path(executable).resolve().parent.parent / "backends",
        "backend-config": f"python,shm-region-prefix-name={_get_shm_prefix()}",
        "allow-gpu-metrics": "false",
        "pinned-memory-pool-byte-size": 0,  # Triton itself puts nothing on the GPU
        "exit-timeout-secs": math.ceil(settings.drain_seconds),
        "http-restricted-api": f"{RESTRICTED_GRPC_APIS},{RESTRICTED_HTTP_APIS}:{credential}",
        "grpc-restricted-protocol": f"{RESTRICTED_GRPC_APIS}:{credential}",
        "grpc-http2-min-recv-ping-interval-without-data": 5000,  # ms; clients ping every 10 s
    }
    for name, address in asdict(addresses).items():
        options[f"{name}-address"], options[f"{name}-port"] = parse_address(address)
    if tls := settings.mesh_tls_dir:
        options |= {
            "grpc-use-ssl-mutual": "true",
            "grpc-server-cert": tls / "tls.crt",
            "grpc-server-key": tls / "tls.key",
            "grpc-root-cert": tls / "ca.crt",
        }
    flags = (f"--{name}={value}" for name, value in options.items())
    return [executable, "--disable-auto-complete-config", *flags]


def supervise_server(command: Sequence[str], settings: Settings) -> None:
    """Runs and restarts Triton until SIGTERM or SIGINT, then waits for it to drain."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        while True:
            server = subprocess.Popen(
                command, env=_build_environment(), preexec_fn=_set_parent_death_signal
            )
            try:
                log.warning("restarting Triton: %s", _monitor_server(server, settings.mesh_tls_dir))
            finally:
                _stop_server(server, settings.drain_seconds)


def _monitor_server(server: subprocess.Popen[bytes], tls_directory: Path | None) -> str:
    """Polls `server` until it needs a restart, and returns the reason. Raises if it exits."""
    process = psutil.Process(server.pid)
    workers: list[psutil.Process] = []
    certificates, restart_time = _read_certificates(tls_directory), math.inf
    while (status := server.poll()) is None:
        with suppress(psutil.Error):
            # It listens once every model has loaded. Until then, it exits if a worker fails.
            if not workers and any(c.status == "LISTEN" for c in process.net_connections()):
                workers = process.children()
            if any(worker.status() == psutil.STATUS_ZOMBIE for worker in workers):
                server.kill()  # it would wait for the dead worker
                return "a Python worker exited"
        if restart_time == math.inf and _read_certificates(tls_directory) != certificates:
            restart_time = time.monotonic() + random.uniform(0, RENEWAL_JITTER_SECONDS)
        if time.monotonic() > restart_time:
            return "its certificate was renewed"
        time.sleep(POLL_SECONDS)
    raise UnavailableError(f"tritonserver exited with status {status}")


def _stop_server(server: subprocess.Popen[bytes], drain_seconds: float) -> None:
    server.terminate()
    with suppress(subprocess.TimeoutExpired):
        server.wait(drain_seconds + 5)
    server.kill()
    server.wait()
    for region in Path("/dev/shm").glob(f"{_get_shm_prefix()}*"):  # they contain audio
        region.unlink(missing_ok=True)


def _read_certificates(tls_directory: Path | None) -> list[bytes]:
    paths = sorted(tls_directory.glob("*.crt")) if tls_directory else []
    return [path.read_bytes() for path in paths]


def _get_shm_prefix() -> str:
    return f"stapes_triton_{os.getpid()}_"


def _build_environment() -> dict[str, str]:
    """Returns `os.environ` with Python's directories prepended to PATH and LD_LIBRARY_PATH."""
    paths = {"PATH": Path(sys.executable).parent, "LD_LIBRARY_PATH": Path(sys.base_prefix, "lib")}
    return os.environ | {
        name: os.pathsep.join(filter(None, [str(directory), os.environ.get(name)]))
        for name, directory in paths.items()
    }


def _set_parent_death_signal() -> None:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
