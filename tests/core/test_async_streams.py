import asyncio
import itertools
from contextlib import aclosing

import pytest

from stapes.core.async_streams import merge_streams, prefetch_stream
from tests.support.audio import iterate_async


@pytest.fixture(autouse=True)
async def task_leak_check():
    yield
    assert asyncio.all_tasks() == {asyncio.current_task()}


async def yield_items_then_raise(*items):
    for item in items:
        yield item
    raise ConnectionError


async def yield_item_then_block(close_events):
    try:
        yield "first"
        await asyncio.Event().wait()
    finally:
        close_events.append(True)


async def test_prefetch_is_bounded():
    numbers = itertools.count()
    async with prefetch_stream(iterate_async(numbers), 3) as items:
        assert await anext(items) == 0
        await asyncio.sleep(0.01)
        assert next(numbers) == 4


async def test_prefetch_raises_after_preceding_items():
    async with prefetch_stream(yield_items_then_raise(1, 2), 5) as items:
        assert [await anext(items), await anext(items)] == [1, 2]
        with pytest.raises(ConnectionError):
            await anext(items)


async def test_prefetch_closes_source_on_early_exit():
    close_events = []
    async with prefetch_stream(yield_item_then_block(close_events), 1) as items:
        await anext(items)
    assert close_events


async def test_merge_ends_with_main_stream():
    close_events = []
    streams = iterate_async([1, 2]), yield_item_then_block(close_events)
    items = [item async for item in merge_streams(*streams, asyncio.sleep(99))]
    assert (items, close_events) == (["first", 1, 2], [True])


async def test_background_task_error_closes_both_streams():
    close_events = []
    streams = yield_item_then_block(close_events), yield_item_then_block(close_events)
    async with aclosing(merge_streams(*streams, read_next_item(yield_items_then_raise()))) as items:
        with pytest.raises(ConnectionError):
            _ = [item async for item in items]
    assert close_events == [True, True]


async def read_next_item(stream):
    await anext(stream)
