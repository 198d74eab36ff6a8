"""Sends each request to the least-loaded Triton replica, with failover to the other replicas."""

import logging
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from stapes.core.wire_tags import TYPE_TAGS
from stapes.errors import InvalidInputError, ModelError, StapesError, UnavailableError
from stapes.models.triton import messages
from stapes.runtime.channel_options import CHANNEL_OPTIONS, get_secure_resolver
from stapes.runtime.discovery import Resolver
from stapes.runtime.extras import require_extra
from stapes.runtime.failover import RETRY_INTERVAL_SECONDS, RetryPolicy, select_replica
from stapes.runtime.serialization import decode_value, encode_value
from stapes.runtime.settings import Settings
from stapes.runtime.telemetry.tracing import get_trace_headers
from stapes.runtime.tls import SERVER_NAME_OPTION, read_identity

with require_extra("triton"):
    from tritonclient.grpc import InferenceServerClient, InferenceServerException, InferInput

REQUEST_TIMEOUT_SECONDS = 180  # Whisper on a CPU can take a minute, and may have to queue
METADATA_TIMEOUT_SECONDS = 3  # to connect, to report readiness, and to list the models
FAILURE_COOLDOWN_SECONDS = 3  # for which a replica that failed is selected last
log = logging.getLogger(__name__)


def get_triton_pool(settings: Settings) -> "TritonPool":
    """Returns the process-wide pool for `settings.triton_address`, shared by all models."""
    return _create_pool(settings.triton_address, settings.mesh_tls_dir, settings.failover_seconds)


@cache
def _create_pool(address: str, tls_directory: Path | None, timeout_seconds: float) -> "TritonPool":
    resolve = get_secure_resolver("Triton server", address, tls_directory)
    return TritonPool(resolve, tls_directory, timeout_seconds)


class TritonPool:
    """A blocking, thread-safe client. A request waits `timeout_seconds` for a working replica."""

    def __init__(self, resolver: Resolver, tls_directory: Path | None, timeout_seconds: float):
        self._resolve = resolver
        self._tls_directory = tls_directory
        self._timeout_seconds = timeout_seconds
        self._replicas: dict[str, _Replica] = {}
        self._lock = threading.Lock()

    def is_ready(self) -> bool:
        with self._lock:
            replicas = sorted(self._refresh_replicas(), key=lambda replica: replica.failure_time)
        return any(replica.is_ready() for replica in replicas)

    def send_request(self, checkpoint: str, request: messages.InferenceRequest) -> Any:
        retries = RetryPolicy[_Replica](self._timeout_seconds)
        while True:
            while replica := self._acquire_replica(excluded=retries.failures):
                try:
                    return replica.send_request(checkpoint, request)
                except (ModelError, UnavailableError) as error:
                    retries.failures[replica] = error
                finally:
                    with self._lock:
                        replica.open_call_count -= 1
            errors = list(retries.failures.values())
            outage = next((error for error in errors if isinstance(error, UnavailableError)), None)
            if errors and not outage:  # no replica serves the checkpoint
                raise errors[-1]
            if not retries.start_next_round():
                raise outage or UnavailableError("no Triton replica is ready")
            time.sleep(RETRY_INTERVAL_SECONDS)

    def _acquire_replica(self, excluded: Collection["_Replica"]) -> "_Replica | None":
        with self._lock:
            if replica := select_replica(self._refresh_replicas(), excluded):
                replica.open_call_count += 1
            return replica

    def _refresh_replicas(self) -> list["_Replica"]:
        self._replicas = {
            address: self._replicas.get(address) or _Replica(address, self._tls_directory)
            for address in self._resolve()
        }
        return list(self._replicas.values())


class _Replica:
    def __init__(self, address: str, tls_directory: Path | None) -> None:
        self.open_call_count = 0  # from this process
        self.failure_time = -np.inf
        self._address = address
        self._tls_directory = tls_directory
        self._client: InferenceServerClient | None = None
        self._model_names: dict[tuple[str, str], str] = {}  # by checkpoint and task

    @property
    def load(self) -> tuple[bool, int]:
        return time.monotonic() < self.failure_time + FAILURE_COOLDOWN_SECONDS, self.open_call_count

    def is_ready(self) -> bool:
        with suppress(StapesError), self._acquire_client() as client:
            return bool(client.is_server_ready(client_timeout=METADATA_TIMEOUT_SECONDS))
        return False

    def send_request(self, checkpoint: str, request: messages.InferenceRequest) -> Any:
        headers, type_tag = get_trace_headers(), TYPE_TAGS[type(request)]
        envelope = messages.RequestEnvelope(checkpoint, type_tag, encode_value(request), headers)
        data = np.frombuffer(encode_value(envelope), np.uint8)[None]
        inputs = [InferInput(messages.INPUT_TENSOR, data.shape, "UINT8").set_data_from_numpy(data)]
        with self._acquire_client() as client:
            name = self._find_model_name(client, checkpoint, request.task)
            result = client.infer(
                name, inputs, client_timeout=REQUEST_TIMEOUT_SECONDS, headers=headers
            )
        return decode_value(result.as_numpy(messages.OUTPUT_TENSOR).data, request.response_type)

    def _find_model_name(self, client: InferenceServerClient, checkpoint: str, task: str) -> str:
        names, timeout = self._model_names, METADATA_TIMEOUT_SECONDS
        if (checkpoint, task) not in names:
            names = {}
            for model in client.get_model_repository_index(client_timeout=timeout).models:
                values = client.get_model_config(
                    model.name, client_timeout=timeout
                ).config.parameters
                served, served_task = values[messages.CHECKPOINT_KEY], values[messages.TASK_KEY]
                names[served.string_value, served_task.string_value] = model.name
            self._model_names = names
        if (checkpoint, task) not in names:
            served = ", ".join(sorted({name for name, _ in names if name})) or "no Stapes model"
            cause = f"Triton at {self._address} does not serve {checkpoint}"
            raise ModelError(f"{cause}. It serves: {served}")
        return names[checkpoint, task]

    @contextmanager
    def _acquire_client(self) -> Iterator[InferenceServerClient]:
        """Yields the cached client, and converts its exceptions to `StapesError`."""
        try:
            client = self._client = self._client or self._create_client()
            yield client
        except InferenceServerException as error:
            code = str(error.status()).removeprefix("StatusCode.")
            if code == "INVALID_ARGUMENT":
                raise InvalidInputError(error.message()) from None
            if code == "UNIMPLEMENTED":  # the model failed on this request
                raise StapesError(f"Triton: {error.message()}") from None
            if self._model_names:
                log.warning("lost the connection to Triton at %s: %s", self._address, code)
            self._client, self._model_names, self.failure_time = None, {}, time.monotonic()
            raise UnavailableError(f"cannot use Triton at {self._address}: {code}") from None

    def _create_client(self) -> InferenceServerClient:
        if not self._tls_directory:
            return InferenceServerClient(self._address, channel_args=CHANNEL_OPTIONS)
        credentials = read_identity(self._tls_directory).build_channel_credentials()
        options = [*CHANNEL_OPTIONS, SERVER_NAME_OPTION]
        return InferenceServerClient(self._address, creds=credentials, channel_args=options)
