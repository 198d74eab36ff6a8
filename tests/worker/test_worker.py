import asyncio
import os
import signal
import sys
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import numpy as np
import pytest

from stapes.audio.container import decode_container
from stapes.core.transcript import SAMPLE_RATE
from stapes.errors import InvalidInputError, OverloadedError, UnavailableError
from stapes.v1.config_pb2 import ConversationConfig
from stapes.v1.interaction_pb2 import Interaction
from tests.store.factories import (
    AUDIO,
    CANARY,
    CONFIG,
    TENANT,
    OffsetClock,
    build_transcript,
    create_job,
    read_segment_texts,
    run_worker,
    wait_for_interaction,
    wait_for_interaction_end,
)
from tests.support.audio import encode_audio
from tests.support.servers import embedded_only, servers_only

pytest_plugins = ["tests.support.servers"]

COMPLETED, FAILED = Interaction.STATE_COMPLETED, Interaction.STATE_FAILED


class FakeTranscriber:
    """Raises the next of `failures` on each call; then returns the audio decoded as text."""

    def __init__(self, *failures, is_blocked=False):
        self.failures = list(failures)
        self.calls = []
        self.started, self.stopped, self.unblocked = (
            asyncio.Event(),
            asyncio.Event(),
            asyncio.Event(),
        )
        if not is_blocked:
            self.unblocked.set()

    async def __call__(self, config, audio, report_progress, load_profile):
        self.calls.append(config)
        report_progress(1.5)
        self.started.set()
        try:
            await self.unblocked.wait()
            if self.failures:
                raise self.failures.pop(0)
            return build_transcript(b"".join([chunk async for chunk in audio]).decode())
        finally:
            self.stopped.set()


@asynccontextmanager
async def run_worker_process(backend, mode):
    script = Path(__file__).with_name("worker_process.py")
    process = await asyncio.create_subprocess_exec(
        sys.executable, script, mode, env=os.environ | backend.environment
    )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()


async def test_job_reports_progress_and_completes(store):
    id, transcriber = create_job(store, [b"one ", b"two"]), FakeTranscriber(is_blocked=True)
    async with run_worker(store, transcriber):
        running = await wait_for_interaction(
            store, id, lambda job: job.progress.ToMilliseconds() == 1500
        )
        transcriber.unblocked.set()
        job = await wait_for_interaction_end(store, id)
    assert (running.state, job.state) == (Interaction.STATE_RUNNING, COMPLETED)
    assert (transcriber.calls, read_segment_texts(store, id)) == ([CONFIG], ["one two"])


@pytest.mark.parametrize(
    ("failures", "state", "attempts", "error"),
    [
        ([InvalidInputError("the audio is corrupt")], FAILED, 1, "the audio is corrupt"),
        ([UnavailableError("down"), asyncio.CancelledError()], COMPLETED, 3, ""),
        ([OverloadedError("full")] * 4, COMPLETED, 1, ""),
        ([KeyError(CANARY)] * 3, FAILED, 3, "set aside after 3 attempts: internal error: KeyError"),
    ],
)
async def test_error_type_determines_retry_or_failure(
    store, caplog, failures, state, attempts, error
):
    id = create_job(store)
    async with run_worker(store, FakeTranscriber(*failures)):
        job = await wait_for_interaction_end(store, id)
    assert (job.state, job.attempts, job.error) == (state, attempts, error)
    assert CANARY not in caplog.text


async def test_retry_backoff_does_not_block_other_jobs(backend):
    store = backend.open_store(clock := OffsetClock())
    first, second = create_job(store), create_job(store)
    async with run_worker(store, FakeTranscriber(UnavailableError("down")), backoff_seconds=(600,)):
        await wait_for_interaction_end(store, second)
        queued = store.get_interaction(TENANT, first)
        assert (queued.state, queued.error) == (Interaction.STATE_QUEUED, "down")
        clock.advance_time(601)
        assert (await wait_for_interaction_end(store, first)).state == COMPLETED


async def test_job_is_retried_after_worker_sigkill(backend):
    store = backend.open_store(clock := OffsetClock())
    id = create_job(store)
    async with run_worker_process(backend, "hang"):
        await wait_for_interaction(store, id, lambda job: job.progress.seconds)
    clock.advance_time(31)
    async with run_worker(store, FakeTranscriber()):
        job = await wait_for_interaction_end(store, id)
    assert (job.state, job.attempts) == (COMPLETED, 2)
    assert read_segment_texts(store, id) == [AUDIO.decode()]


async def test_job_that_crashes_worker_fails_permanently(backend):
    store = backend.open_store(clock := OffsetClock())
    poison_id, healthy_id, transcriber = create_job(store), create_job(store), FakeTranscriber()
    async with run_worker_process(backend, "crash") as process:
        assert await process.wait() == -signal.SIGKILL
    clock.advance_time(31)
    async with run_worker(store, transcriber, backoff_seconds=()):
        assert (await wait_for_interaction_end(store, healthy_id)).state == COMPLETED
    assert store.get_interaction(TENANT, poison_id).error.endswith("its worker stopped answering")
    assert (store.get_interaction(TENANT, poison_id).state, len(transcriber.calls)) == (FAILED, 1)


async def test_concurrent_workers_run_each_job_once(backend, store):
    ids = [create_job(store, [b"%d" % n]) for n in range(12)]
    first, second = FakeTranscriber(), FakeTranscriber()
    async with run_worker(backend.open_store(), first), run_worker(backend.open_store(), second):
        assert {(await wait_for_interaction_end(store, id)).attempts for id in ids} == {1}
    assert [read_segment_texts(store, id) for id in ids] == [[str(n)] for n in range(12)]
    assert len(first.calls) + len(second.calls) == 12


async def test_heartbeats_renew_lease(backend):
    store = backend.open_store(clock := OffsetClock())
    id = create_job(store)
    async with run_worker(store, transcriber := FakeTranscriber(is_blocked=True)):
        await transcriber.started.wait()
        for _ in range(3):
            clock.advance_time(20)
            await wait_for_interaction(
                store, id, lambda job: clock() - job.update_time.ToNanoseconds() < 10**10
            )
            assert store.claim_job(30) is None


@pytest.mark.parametrize("method_name", ["cancel_interaction", "delete_interaction"])
async def test_cancel_and_delete_stop_running_job(backend, store, method_name):
    id, transcriber = create_job(store), FakeTranscriber(is_blocked=True)
    async with run_worker(store, transcriber), asyncio.timeout(30):
        await transcriber.started.wait()
        getattr(store, method_name)(TENANT, id)
        await transcriber.stopped.wait()
        assert len(backend.get_object_sizes()) == (method_name == "cancel_interaction")
        transcriber.unblocked.set()
        assert (await wait_for_interaction_end(store, create_job(store))).state == COMPLETED
    assert method_name == "delete_interaction" or read_segment_texts(store, id) == []


async def test_graceful_shutdown_releases_job(store):
    id = create_job(store)
    async with run_worker(store, transcriber := FakeTranscriber(is_blocked=True)):
        await transcriber.started.wait()
    assert transcriber.stopped.is_set()
    lease = store.claim_job(30)
    assert (lease.id, lease.attempt) == (id, 1)


@servers_only
@pytest.mark.parametrize("server_name", ["postgres", "s3"])
async def test_job_completes_after_storage_outage(backend, store, caplog, server_name):
    id, transcriber, server = (
        create_job(store),
        FakeTranscriber(is_blocked=True),
        getattr(backend, server_name),
    )
    async with run_worker(store, transcriber), asyncio.timeout(120):
        await transcriber.started.wait()
        server.stop()
        try:
            transcriber.unblocked.set()
            while "waiting for storage" not in caplog.text:  # noqa: ASYNC110
                await asyncio.sleep(0.05)
        finally:
            await asyncio.to_thread(server.start)
        job = await wait_for_interaction_end(store, id)
    assert (job.state, job.attempts) == (COMPLETED, 1)
    assert read_segment_texts(store, id) == [AUDIO.decode()]


async def read_interrupted_audio(store, config, audio):
    """Stores `audio` as an interrupted stream, and returns the chunks that its job reads."""
    writer = store.attach_writer(TENANT, store.create_live_interaction(TENANT, config).id)
    chunks = []
    for part in (audio[:1001], audio[1001:]):
        writer.append_audio(part)

    async def collect_audio(config, audio, report_progress, load_profile):
        chunks.extend([chunk async for chunk in audio])
        return build_transcript()

    store.enqueue_job(TENANT, writer.id)
    async with run_worker(store, collect_audio):
        assert (await wait_for_interaction_end(store, writer.id)).error == ""
    return chunks


@embedded_only
@pytest.mark.parametrize(
    ("container", "codec"),
    [
        ("wav", "pcm_s16le"),
        ("flac", "flac"),
        ("mp3", "libmp3lame"),
        ("ogg", "libopus"),
        ("webm", "libopus"),
    ],
)
async def test_truncated_container_decodes_up_to_truncation(store, container, codec):
    noise = np.random.default_rng(0).uniform(-0.3, 0.3, 8 * SAMPLE_RATE).astype(np.float32)
    encoded = encode_audio(noise, container, codec)
    chunks = await read_interrupted_audio(store, CONFIG, encoded[: len(encoded) * 7 // 10 + 1])
    seconds = sum(map(len, decode_container(iter(chunks)))) / SAMPLE_RATE
    assert 4.9 < seconds < 5.8  # an Ogg page holds a second


@embedded_only
async def test_truncated_raw_audio_drops_only_partial_frame(store):
    config = ConversationConfig(raw_audio={"sample_rate": SAMPLE_RATE, "channels": 2})
    assert b"".join(await read_interrupted_audio(store, config, AUDIO[:1203])) == AUDIO[:1200]
