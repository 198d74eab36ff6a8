"""The lifecycle of a `stapes serve` process. Each role imports only the services that it runs."""

import asyncio
import gc
import signal
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import uvloop

from stapes.app.local_stages import LocalStages
from stapes.app.roles import ROLE_SPECS, Role
from stapes.app.warm_up import warm_up_role
from stapes.core.async_streams import BackgroundTask
from stapes.core.stages import StageName
from stapes.errors import StorageError
from stapes.mesh.notes import build_notes_handler
from stapes.mesh.server import StageServicer, serve_stages, validate_listen_address
from stapes.runtime.settings import Settings, load_from_environment
from stapes.runtime.telemetry import metrics
from stapes.runtime.telemetry.monitor import MonitoringServer

if TYPE_CHECKING:
    from stapes.app.pipeline import Pipeline
    from stapes.gateway.auth.settings import AccessSettings
    from stapes.gateway.backend import Backend
    from stapes.store.store import Store

TRITON_POLL_SECONDS = 0.5
SHUTDOWN_TIMEOUT_SECONDS = 5
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@dataclass(slots=True)
class ServiceProcess:
    role: Role
    settings: Settings
    grpc_address: str
    http_address: str | None
    monitor: MonitoringServer
    report_status: Callable[[str], None]
    _is_ready: bool = True

    def run(self) -> None:
        """Serves until SIGTERM or SIGINT, then drains open calls."""
        if ROLE_SPECS[self.role].runs_pipeline:
            self._run_pipeline()
        else:
            self._run_stages()

    def _run_stages(self) -> None:
        validate_listen_address(self.grpc_address, self.settings)  # before any download
        spec, local_stages = ROLE_SPECS[self.role], LocalStages(self.settings)
        max_streams = warm_up_role(spec, local_stages, self.settings)
        stages = {name: local_stages.by_name[name] for name in spec.stages}
        servicer = StageServicer(self.role, stages, max_streams, lambda: self._is_ready)
        if StageName.RECOGNIZE in stages:
            servicer.run_adaptation = local_stages.run_adaptation
        metrics.ACTIVE_STREAMS.set_function(lambda: servicer.stream_count)
        handlers = []
        if spec.serves_notes:
            from stapes.notes.service import NotesService

            (notes := NotesService(self.settings)).warm_up()
            handlers.append(build_notes_handler(notes, servicer))

        async def serve_role() -> None:
            uses_triton = spec.uses_triton and self.settings.triton_address
            async with serve_stages(servicer, self.grpc_address, self.settings, handlers) as bound:
                tasks = [self._poll_triton()] if uses_triton else []
                await self._wait_for_stop(f"listening on {bound}", tasks)

        uvloop.run(_run_and_drain_tasks(serve_role()))

    async def _poll_triton(self) -> None:
        from stapes.models.triton.replica_pool import get_triton_pool

        while True:
            self._is_ready = await asyncio.to_thread(get_triton_pool(self.settings).is_ready)
            await asyncio.sleep(TRITON_POLL_SECONDS)

    def _run_pipeline(self) -> None:
        from stapes.app.pipeline import Pipeline
        from stapes.gateway.auth.settings import AccessSettings
        from stapes.gateway.server import validate_listeners
        from stapes.store.settings import StoreSettings
        from stapes.store.store import Store

        spec, access = ROLE_SPECS[self.role], load_from_environment(AccessSettings)
        if spec.serves_api:
            validate_listeners(access, self.grpc_address, self.http_address)
        with Store(load_from_environment(StoreSettings)) as store:
            pipeline = Pipeline(self.settings)
            pipeline.max_streams = warm_up_role(spec, pipeline.local_stages, self.settings)
            uvloop.run(_run_and_drain_tasks(self._serve_calls(pipeline, store, access)))

    async def _serve_calls(
        self, pipeline: "Pipeline", store: "Store", access: "AccessSettings"
    ) -> None:
        """Serves the API, runs batch jobs, or both, until one of `STOP_SIGNALS` arrives."""
        from stapes.gateway.server import run_api_servers

        spec, backend, status = ROLE_SPECS[self.role], pipeline.create_backend(), "waiting for jobs"
        metrics.ACTIVE_STREAMS.set_function(lambda: backend.stream_limiter.active_count)
        async with AsyncExitStack() as stack:
            for pool in pipeline.replica_pools.values():
                stack.push_async_callback(pool.close)
            await asyncio.gather(*(pool.start() for pool in pipeline.replica_pools.values()))
            if spec.serves_api:
                addresses = self.grpc_address, self.http_address
                servers = run_api_servers(
                    backend, store, *addresses, access, self.settings.drain_seconds
                )
                bound = await stack.enter_async_context(servers)
                self.report_status(f"console at {bound.http_url}")
                status = f"listening on {bound.grpc_address}"
            await self._wait_for_stop(status, [_run_jobs(backend, store)] if spec.runs_jobs else [])

    async def _wait_for_stop(self, status: str, background_tasks: list[BackgroundTask]) -> None:
        loop, stopped = asyncio.get_running_loop(), asyncio.Event()
        for signal_number in STOP_SIGNALS:
            loop.add_signal_handler(signal_number, stopped.set)
        self.monitor.attach_event_loop(lambda: self._is_ready and not stopped.is_set())
        metrics.TASKS.set_function(lambda: len(asyncio.all_tasks(loop)))
        gc.freeze()  # otherwise each full collection traverses the lexicon and stalls every stream
        self.report_status(status)
        async with asyncio.TaskGroup() as group:
            tasks = list(map(group.create_task, background_tasks))
            await stopped.wait()
            for signal_number in STOP_SIGNALS:  # a second signal terminates immediately
                loop.remove_signal_handler(signal_number)
                signal.signal(signal_number, signal.SIG_DFL)
            for task in tasks:
                task.cancel()


async def _run_jobs(backend: "Backend", store: "Store") -> None:
    from stapes.gateway.handlers.batch import transcribe_recording
    from stapes.worker.worker import Worker

    def count_due_jobs() -> float:
        with suppress(StorageError):
            return store.count_due_jobs()
        return float("nan")

    metrics.QUEUE_DEPTH.labels("jobs").set_function(count_due_jobs)
    await Worker(store, partial(transcribe_recording, backend)).run()


async def _run_and_drain_tasks(main_task: BackgroundTask) -> None:
    await main_task
    # Cancelled calls are still storing their last audio and closing their stages.
    if remaining_tasks := asyncio.all_tasks() - {asyncio.current_task()}:
        await asyncio.wait(remaining_tasks, timeout=SHUTDOWN_TIMEOUT_SECONDS)
