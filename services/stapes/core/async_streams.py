"""Prefetching, merging and signalling for async streams."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Coroutine
from contextlib import aclosing, asynccontextmanager
from typing import Any, TypeVar

T = TypeVar("T")
Stream = AsyncGenerator[T, None]
BackgroundTask = Coroutine[Any, Any, None]


class ChangeSignal:
    """A lock-free condition: `notify_waiters` wakes every task that is waiting on `event`."""

    def __init__(self) -> None:
        self.event = asyncio.Event()

    def notify_waiters(self) -> None:
        self.event.set()
        self.event = asyncio.Event()


@asynccontextmanager
async def prefetch_stream(stream: Stream[T], max_items: int) -> AsyncIterator[Stream[T]]:
    """Yields an iterator over `stream`. A background task buffers up to `max_items` items."""
    queue: asyncio.Queue[tuple[T] | None] = asyncio.Queue()
    free_slots = asyncio.Semaphore(max_items)

    async def fill_queue() -> None:
        async with aclosing(stream):
            async for item in stream:
                queue.put_nowait((item,))
                await free_slots.acquire()

    async def read_queue() -> Stream[T]:
        while entry := await queue.get():
            yield entry[0]
            free_slots.release()
        await producer

    producer = asyncio.create_task(fill_queue())
    producer.add_done_callback(lambda _: queue.put_nowait(None))
    try:
        async with aclosing(read_queue()) as items:
            yield items
    finally:
        producer.cancel()
        await asyncio.gather(producer, return_exceptions=True)


async def merge_streams(
    main_stream: Stream[T], side_stream: Stream[T], *tasks: BackgroundTask
) -> Stream[T]:
    """Yields from both streams and runs `tasks`, until a stream ends or any of them raises."""
    async with aclosing(main_stream), aclosing(side_stream):
        readers = {
            asyncio.ensure_future(anext(stream)): stream for stream in (side_stream, main_stream)
        }
        running = set(map(asyncio.create_task, tasks))
        try:
            while True:
                pending: list[asyncio.Future[Any]] = [*readers, *running]
                await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)
                for reader in [reader for reader in readers if reader.done()]:
                    if isinstance(reader.exception(), StopAsyncIteration):
                        return
                    yield reader.result()
                    stream = readers.pop(reader)
                    readers[asyncio.ensure_future(anext(stream))] = stream
                for task in [task for task in running if task.done()]:
                    running.remove(task)
                    task.result()
        finally:
            for future in (*readers, *running):
                future.cancel()
            await asyncio.gather(*readers, *running, return_exceptions=True)
