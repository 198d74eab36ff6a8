"""The thread pool for model inference. Live streams have priority over background jobs."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import partial
from typing import Any, TypeVar

T = TypeVar("T")
JobQueue = deque[tuple[Callable[[], Any], asyncio.Future[Any]]]


class InferenceExecutor:
    """A priority thread pool, for use from one event loop at a time."""

    def __init__(self, thread_count: int) -> None:
        self.thread_count = thread_count
        self._pool = ThreadPoolExecutor(thread_count, "model")
        self._live: JobQueue = deque()
        self._background: JobQueue = deque()
        self._running_count = 0
        self._background_count = 0
        self._live_stream_count = 0

    @property
    def idle_thread_count(self) -> int:
        """The number of threads that live streams are not using or waiting for."""
        return self.thread_count - self._running_count + self._background_count - len(self._live)

    def get_queue_depth(self, background: bool) -> int:
        return len(self._background if background else self._live)

    @contextmanager
    def track_live_stream(self) -> Iterator[None]:
        """Limits background jobs to half of the threads, but at least one, inside the block."""
        self._live_stream_count += 1
        try:
            yield
        finally:
            self._live_stream_count -= 1
            self._dispatch_jobs()

    def submit_job(self, job: Callable[[], T], background: bool) -> asyncio.Future[T]:
        """Queues `job` and returns its future. Cancelling the future drops an unstarted job."""
        result: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        traced_job = partial(copy_context().run, job)
        (self._background if background else self._live).append((traced_job, result))
        self._dispatch_jobs()
        return result

    def _dispatch_jobs(self) -> None:
        limit = max(1, self.thread_count // 2) if self._live_stream_count else self.thread_count
        while self._running_count < self.thread_count:
            background = not self._live
            if background and (not self._background or self._background_count >= limit):
                return
            job, result = (self._background if background else self._live).popleft()
            if not result.cancelled():
                self._running_count += 1
                self._background_count += background
                job_future = result.get_loop().run_in_executor(self._pool, job)
                job_future.add_done_callback(partial(self._finish_job, result, background))

    def _finish_job(
        self, result: asyncio.Future[T], is_background: bool, job_future: asyncio.Future[T]
    ) -> None:
        self._running_count -= 1
        self._background_count -= is_background
        error = job_future.exception()
        if not result.cancelled():
            result.set_exception(error) if error else result.set_result(job_future.result())
            result.exception()  # or asyncio logs an unawaited error, which may quote speech
        self._dispatch_jobs()
