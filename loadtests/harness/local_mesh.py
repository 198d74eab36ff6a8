"""Runs all mesh services on 127.0.0.1, with one process per replica and a real Triton.

`make mesh`, the tests and the benchmarks use this module.
"""

import os
import signal
import socket
import subprocess
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

import httpx

from loadtests.harness.server import STAPES_EXECUTABLE

HOST = "127.0.0.1"
SCRIPTS_DIRECTORY = Path(__file__).parents[2] / "scripts"
STAGE_ROLES = ("recognizer", "corrector", "diarizer", "formatter", "notes")
START_TIMEOUT_SECONDS = 1200  # the first start fetches and converts the models


def find_free_ports(port_count: int) -> list[int]:
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(port_count)]
        return [listener.getsockname()[1] for listener in sockets]


@dataclass
class Service:
    command: list[str | Path]
    address: str
    monitor_address: str  # HOST:PORT of /metrics
    readiness_url: str
    log_path: Path
    environment: dict[str, str] = field(default_factory=dict)
    process: subprocess.Popen | None = None

    def start(self) -> None:
        with self.log_path.open("a") as log:
            self.process = subprocess.Popen(
                self.command, stdout=log, stderr=log, env=self.environment, start_new_session=True
            )

    def is_ready(self) -> bool:
        with suppress(httpx.HTTPError):
            return httpx.get(self.readiness_url, trust_env=False, verify=False).is_success
        return False

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        while not self.is_ready():
            if self.process.poll() is not None or time.monotonic() > deadline:
                log_tail = self.log_path.read_text()[-3000:]
                raise SystemExit(f"{self.log_path.stem} did not start:\n{log_tail}")
            time.sleep(0.2)

    def stop(self, signal_number: int = signal.SIGTERM) -> None:
        if self.process and self.process.poll() is None:
            self.process.send_signal(signal_number)
            try:
                self.process.wait(30)
            except subprocess.TimeoutExpired:
                self.stop(signal.SIGKILL)


class LocalMesh:
    """Runs one process per replica. `services` maps a name such as `formatter-2` to its process."""

    def __init__(
        self,
        log_directory: Path,
        replica_counts: dict[str, int] | None = None,
        triton_models: tuple[str, ...] = ("ctc", "tdt", "speaker"),
        vllm: bool = False,
        environment: dict[str, str] | None = None,
        ports: tuple[int, int] | None = None,
    ) -> None:
        # `ports` are the gateway's gRPC and HTTP ports. By default, free ports are used.
        self._log_directory = log_directory
        self._ports = iter(find_free_ports(64))
        self.services: dict[str, Service] = {}
        self.environment = {**os.environ, **(environment or {})}
        grpc_port, http_port = ports or (next(self._ports), next(self._ports))
        self.address, self.http_address = f"{HOST}:{grpc_port}", f"{HOST}:{http_port}"
        self._add_triton_service(triton_models)
        if vllm:
            self._add_vllm_service()
        for role in STAGE_ROLES:
            names = [
                role,
                *(f"{role}-{n + 1}" for n in range(1, (replica_counts or {}).get(role, 1))),
            ]
            services = [
                self._add_role_service(name, role, f"{HOST}:{next(self._ports)}") for name in names
            ]
            self.environment[f"STAPES_{role.upper()}_ADDRESS"] = ",".join(
                s.address for s in services
            )
        self._add_role_service("gateway", "gateway", self.address, "--http", self.http_address)
        self._add_role_service("worker", "worker", f"{HOST}:0")

    def __enter__(self) -> "LocalMesh":
        clients = [self.services["gateway"], self.services["worker"]]
        backends = [service for service in self.services.values() if service not in clients]
        try:
            for group in backends, clients:
                for service in group:
                    service.start()
                for service in group:
                    service.wait_until_ready()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for service in reversed(self.services.values()):
            service.stop()

    def _add_role_service(
        self, service_name: str, role: str, address: str, *cli_options: str
    ) -> Service:
        monitor_address = f"{HOST}:{next(self._ports)}"
        command = [
            STAPES_EXECUTABLE,
            "serve",
            role,
            "--listen",
            address,
            "--monitor",
            monitor_address,
            *cli_options,
        ]
        return self._add_service(
            service_name, command, address, monitor_address, f"http://{monitor_address}/readyz"
        )

    def _add_triton_service(self, model_names: tuple[str, ...]) -> None:
        grpc_port, http_port, metrics_port = (str(next(self._ports)) for _ in range(3))
        command = [
            SCRIPTS_DIRECTORY / "triton.sh",
            "serve",
            grpc_port,
            http_port,
            metrics_port,
            *model_names,
        ]
        readiness_url = f"http://{HOST}:{http_port}/v2/health/ready"
        self._add_service(
            "triton", command, f"{HOST}:{grpc_port}", f"{HOST}:{metrics_port}", readiness_url
        )
        self.services["triton"].environment = dict(self.environment)  # no STAPES_TRITON_ADDRESS
        self.environment["STAPES_TRITON_ADDRESS"] = f"{HOST}:{grpc_port}"

    def _add_vllm_service(self) -> None:
        port = str(next(self._ports))
        address, command = f"{HOST}:{port}", [SCRIPTS_DIRECTORY / "vllm.sh", "serve", port]
        self._add_service("vllm", command, address, address, f"http://{address}/health")
        self.environment["STAPES_LLM_URL"] = f"http://{address}/v1"

    def _add_service(
        self,
        service_name: str,
        command: list,
        address: str,
        monitor_address: str,
        readiness_url: str,
    ) -> Service:
        log_path = self._log_directory / f"{service_name}.log"
        self.services[service_name] = Service(
            command, address, monitor_address, readiness_url, log_path, self.environment
        )
        return self.services[service_name]
