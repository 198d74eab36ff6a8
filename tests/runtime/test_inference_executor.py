import asyncio
import gc
import threading
from functools import partial

import pytest

from stapes.runtime.inference_executor import InferenceExecutor


async def test_live_jobs_run_before_queued_background_jobs():
    executor, unblocked, order = InferenceExecutor(1), threading.Event(), []
    jobs = [executor.submit_job(unblocked.wait, True)]
    jobs += [
        executor.submit_job(partial(order.append, name), name != "live")
        for name in ("a", "b", "live")
    ]
    unblocked.set()
    await asyncio.gather(*jobs)
    assert order == ["live", "a", "b"]


async def test_live_stream_reserves_a_thread():
    executor, unblocked, started = InferenceExecutor(2), threading.Event(), threading.Event()
    with executor.track_live_stream():
        jobs = [executor.submit_job(unblocked.wait, True), executor.submit_job(started.set, True)]
        assert await asyncio.wait_for(executor.submit_job(lambda: "final", False), 10) == "final"
        assert not started.is_set()
    await asyncio.wait_for(jobs[1], 10)  # the reserved thread is released
    unblocked.set()
    await jobs[0]


async def test_background_job_runs_on_single_thread_during_live_stream():
    executor = InferenceExecutor(1)
    with executor.track_live_stream():
        assert await asyncio.wait_for(executor.submit_job(lambda: 1, True), 10) == 1


async def test_cancelled_job_is_skipped_and_frees_its_thread():
    executor, unblocked, completed = InferenceExecutor(1), threading.Event(), []
    for job in unblocked.wait, partial(completed.append, "dropped"):
        executor.submit_job(job, False).cancel()
    unblocked.set()
    await executor.submit_job(partial(completed.append, "next"), False)
    assert (completed, executor.idle_thread_count) == (["next"], 1)


async def test_job_error_is_raised_and_not_logged(caplog):
    executor = InferenceExecutor(1)
    executor.submit_job(partial(int, "spoken words"), False)
    with pytest.raises(ValueError, match="other words"):
        await executor.submit_job(partial(int, "other words"), False)
    gc.collect()
    assert "spoken" not in caplog.text
