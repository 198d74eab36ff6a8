"""Runs batch jobs one at a time, with lease renewal, retries and the retention sweep."""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass
from functools import partial

from stapes import errors
from stapes.protocol.loaded_profile import ProfileLoader
from stapes.runtime.executors import iterate_in_thread
from stapes.runtime.grpc_status import get_safe_error_message
from stapes.runtime.telemetry.tracing import trace_call
from stapes.store.jobs import Lease
from stapes.store.store import Store
from stapes.v1.config_pb2 import ConversationConfig
from stapes.v1.transcript_pb2 import Transcript
from stapes.worker.audio import read_job_audio

# The third argument is a thread-safe callback that receives the seconds of audio processed.
Transcriber = Callable[
    [ConversationConfig, AsyncIterator[bytes], Callable[[float], None], ProfileLoader],
    Awaitable[Transcript],
]

LEASE_LOST_ERRORS = (errors.ConflictError, errors.NotFoundError)  # cancelled, reassigned or deleted
log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class WorkerConfig:
    lease_seconds: float = 30  # the delay before a crashed worker's job can be claimed again
    heartbeat_interval_seconds: float = 1  # the latency of progress updates and cancellation
    poll_interval_seconds: float = 0.1  # while the queue is empty
    retry_delay_seconds: float = 2  # while storage is unavailable
    sweep_interval_seconds: float = 300
    backoff_seconds: tuple[float, ...] = (10, 60, 300)  # before each attempt after the first

    @property
    def max_attempts(self) -> int:
        return len(self.backoff_seconds) + 1


class Worker:
    def __init__(
        self, store: Store, transcribe: Transcriber, config: WorkerConfig | None = None
    ) -> None:
        self._store = store
        self._transcribe = transcribe
        self._config = config or WorkerConfig()

    async def run(self) -> None:
        """Runs jobs and retention sweeps until cancelled, and then releases the current job."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._run_loop(self._run_next_job))
            tasks.create_task(self._run_loop(self._run_retention_sweep))

    async def _run_loop(self, run_iteration: Callable[[], Awaitable[None]]) -> None:
        while True:
            try:
                await run_iteration()
            except LEASE_LOST_ERRORS:
                log.info("job lease lost")
            except Exception as error:
                delay, reason = self._config.retry_delay_seconds, get_safe_error_message(error)
                log.warning("worker iteration failed, retrying in %g s: %s", delay, reason)
                await asyncio.sleep(delay)

    async def _run_retention_sweep(self) -> None:
        await asyncio.to_thread(self._store.sweep_expired_data)
        await asyncio.sleep(self._config.sweep_interval_seconds)

    async def _run_next_job(self) -> None:
        claim_job = partial(self._store.claim_job, self._config.lease_seconds)
        claim = asyncio.ensure_future(asyncio.to_thread(claim_job))
        try:
            if lease := await asyncio.shield(claim):
                with trace_call("worker/job"):
                    await self._run_job(lease)
            else:
                await asyncio.sleep(self._config.poll_interval_seconds)
        except asyncio.CancelledError:
            with suppress(errors.StapesError):  # the lease then expires instead
                if lease := await claim:
                    await asyncio.to_thread(lease.release_job)
            raise

    async def _run_job(self, lease: Lease) -> None:
        if lease.attempt > self._config.max_attempts:
            return await self._fail_job_permanently(lease, lease.last_error)
        try:
            transcript = await self._transcribe_job_with_heartbeat(lease)
        except LEASE_LOST_ERRORS:
            raise
        except errors.InvalidInputError as error:
            await self._retry_storage_write(partial(lease.fail_job, str(error)))
        except errors.OverloadedError:  # live streams have priority, so the attempt does not count
            await self._retry_storage_write(lease.release_job)
            await asyncio.sleep(self._config.retry_delay_seconds)
        except Exception as error:
            await self._handle_job_failure(lease, get_safe_error_message(error))
        else:
            await self._retry_storage_write(partial(lease.complete_job, transcript))

    async def _transcribe_job_with_heartbeat(self, lease: Lease) -> Transcript:
        done_seconds, stop_event = 0.0, threading.Event()

        def record_progress(processed_seconds: float) -> None:
            nonlocal done_seconds
            done_seconds = processed_seconds

        async def run_pipeline() -> Transcript:
            chunks = read_job_audio(lease, stop_event, self._config.retry_delay_seconds)
            async with aclosing(iterate_in_thread(chunks)) as audio:
                load_profile = partial(self._store.profiles.load_profile, lease.tenant)
                return await self._transcribe(lease.config, audio, record_progress, load_profile)

        task, lease_seconds = asyncio.create_task(run_pipeline()), self._config.lease_seconds
        try:
            while not task.done():
                await asyncio.wait([task], timeout=self._config.heartbeat_interval_seconds)
                with suppress(errors.StorageError):  # a later heartbeat detects a lost lease
                    await asyncio.to_thread(lease.renew_lease, lease_seconds, done_seconds)
            if task.cancelled():  # from inside the pipeline, which must not stop the worker
                raise errors.StapesError("the pipeline task was cancelled")
            return task.result()
        finally:
            stop_event.set()
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)

    async def _handle_job_failure(self, lease: Lease, reason: str) -> None:
        log.warning("attempt %d of job %s failed: %s", lease.attempt, lease.id, reason)
        if lease.attempt == self._config.max_attempts:
            await self._fail_job_permanently(lease, reason)
        else:
            delay = self._config.backoff_seconds[lease.attempt - 1]
            await self._retry_storage_write(partial(lease.retry_job, reason, delay))

    async def _fail_job_permanently(self, lease: Lease, reason: str) -> None:
        attempts = self._config.max_attempts
        log.error("job %s failed permanently: %s", lease.id, reason)
        error = f"set aside after {attempts} attempts: {reason}"
        await self._retry_storage_write(partial(lease.fail_job, error, attempts))

    async def _retry_storage_write(self, write_operation: Callable[[], None]) -> None:
        while True:
            try:
                return await asyncio.to_thread(write_operation)
            except errors.StorageError as error:
                log.warning("waiting for storage: %s", error)
                await asyncio.sleep(self._config.retry_delay_seconds)
