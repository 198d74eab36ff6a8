"""Dedicated executors, so that blocking calls do not exhaust asyncio's default executor."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


class AsyncExecutor(ThreadPoolExecutor):
    def run(self, func: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> asyncio.Future[T]:
        return asyncio.wrap_future(self.submit(func, *args, **kwargs))


@contextmanager
def open_serial_executor() -> Iterator[AsyncExecutor]:
    """Yields a single-thread executor. Leaving the block does not wait for a running call."""
    executor = AsyncExecutor(1)
    try:
        yield executor
    finally:
        executor.shutdown(wait=False)


async def iterate_in_thread(items: Generator[T, None, None]) -> AsyncGenerator[T, None]:
    with open_serial_executor() as executor:
        try:
            while (item := await executor.run(lambda: next(items, None))) is not None:
                yield item
        finally:
            executor.submit(items.close)  # after any step that is still running
