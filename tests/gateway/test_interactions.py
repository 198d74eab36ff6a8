import asyncio
import hashlib
import struct
import threading
import tracemalloc
from contextlib import aclosing
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import chain, repeat

import grpc
import numpy as np
import pytest

from stapes.client.channel import CHANNEL_OPTIONS, AuthInterceptor
from stapes.client.interactions import AsyncInteractionClient, InteractionClient
from stapes.core.transcript import SAMPLE_RATE
from stapes.errors import (
    IdleError,
    InvalidInputError,
    NotFoundError,
    OverloadedError,
    StateError,
    StorageError,
)
from stapes.gateway.auth.keys import add_key
from stapes.gateway.auth.principal import Principal
from stapes.gateway.auth.request_context import RequestContext
from stapes.gateway.auth.settings import AccessSettings
from stapes.gateway.dispatcher import RequestDispatcher
from stapes.gateway.grpc.server import GrpcServer
from stapes.gateway.handlers import interactions
from stapes.gateway.handlers.interactions import InteractionHandler
from stapes.gateway.handlers.upload import PART_BYTES
from stapes.gateway.routes import build_methods
from stapes.runtime.grpc_status import translate_rpc_errors
from stapes.v1 import interaction_pb2 as pb
from stapes.v1 import interaction_pb2_grpc as rpc
from stapes.v1.config_pb2 import ConversationConfig
from stapes.v1.interaction_pb2 import Interaction
from stapes.v1.interaction_pb2 import UploadAudioRequest as Request
from stapes.v1.transcript_pb2 import Transcript
from tests.store.factories import (
    AUDIO,
    CANARY,
    TENANT,
    build_segment,
    build_transcript,
    create_job,
    create_live_writer,
    run_worker,
)
from tests.support.audio import encode_audio
from tests.support.conversation import FakePipeline
from tests.support.polling import wait_until
from tests.support.servers import embedded_only, servers_only

pytest_plugins = ["tests.support.servers"]

RAW_CONFIG = ConversationConfig(raw_audio={"sample_rate": 8000})
HEADER = Request(header={"raw_audio": RAW_CONFIG.raw_audio})
NOISE = np.random.default_rng(0).uniform(-0.3, 0.3, 3 * SAMPLE_RATE).astype(np.float32)
WAV = encode_audio(NOISE, "wav", "pcm_s16le")
NINE_HOUR_BYTES = 9 * 3600 * 16_000
NINE_HOUR_WAV_HEADER = struct.pack(
    "<4sI8sI2H2I2H4sI",
    *(b"RIFF", NINE_HOUR_BYTES + 36, b"WAVEfmt ", 16, 1, 1, 8000, 16_000, 2, 16),
    *(b"data", NINE_HOUR_BYTES),
)


async def transcribe_three_turns(config, audio, report_progress, load_profile):
    report_progress(1)
    await asyncio.sleep(0.05)
    turns = [
        build_segment(1, "Any"),
        build_segment(2, " allergies?"),
        build_segment(3, " Uh-uh.", "S2"),
    ]
    return Transcript(segments=turns, duration={"seconds": 3})


@dataclass
class ApiHarness:
    client: AsyncInteractionClient
    stub: rpc.InteractionServiceStub
    handler: InteractionHandler
    tenant: str = TENANT

    async def send_upload(self, *requests):
        with translate_rpc_errors(""):
            return await asyncio.to_thread(self.stub.UploadAudio, iter(requests))


@pytest.fixture
async def api(store, tmp_path):
    access = AccessSettings(keys_file=tmp_path / "keys")
    keys = {
        tenant: add_key(access.keys_file, "test", tenant, "transcribe,read,delete")
        for tenant in (TENANT, "other")
    }
    methods = build_methods(FakePipeline().create_backend())
    handler = methods["/stapes.v1.InteractionService/UploadAudio"].handler.__self__
    server = GrpcServer(RequestDispatcher(methods, store, access), access)
    address = await server.start("127.0.0.1:0")
    options = {**dict(CHANNEL_OPTIONS), "grpc.max_receive_message_length": 4 << 20}
    with grpc.insecure_channel(address, list(options.items())) as raw_channel:
        channel = grpc.intercept_channel(raw_channel, AuthInterceptor(lambda: keys[harness.tenant]))
        client = AsyncInteractionClient(InteractionClient(channel, address))
        harness = ApiHarness(client, rpc.InteractionServiceStub(channel), handler)
        yield harness
    await server.stop(0)


async def test_job_is_submitted_transcribed_read_and_deleted(api, backend, store, tmp_path):
    (tmp_path / "visit.wav").write_bytes(WAV)
    interaction = await api.client.submit(tmp_path / "visit.wav", patient_id="p", encounter_id="e")
    assert (interaction.state, interaction.duration.seconds) == (Interaction.STATE_QUEUED, 3)
    assert (interaction.config.language, await api.client.get(interaction.id)) == (
        "en",
        interaction,
    )
    with pytest.raises(StateError, match="queued"):
        await api.client.transcript(interaction.id)
    async with run_worker(store, transcribe_three_turns):
        transcript = await api.client.wait(interaction.id)
    assert (transcript.text, transcript.duration.seconds) == ("Any allergies?\nUh-uh.", 3)
    assert b"".join([chunk async for chunk in api.client.audio(interaction.id)]) == WAV
    await api.client.delete(interaction.id)
    assert backend.get_object_sizes() == {}
    with pytest.raises(NotFoundError):
        await api.client.get(interaction.id)


async def test_watch_reports_progress_until_job_ends(api, store):
    interaction_id = create_job(store)
    async with aclosing(api.client.watch(interaction_id)) as changes:
        assert (await anext(changes)).state == Interaction.STATE_QUEUED
        store.claim_job(30).renew_lease(30, 4)
        assert (await anext(changes)).progress.seconds == 4
        await api.client.cancel(interaction_id)
        assert [change.state async for change in changes] == [Interaction.STATE_CANCELLED]
    with pytest.raises(StateError, match="cancelled"):
        await api.client.wait(interaction_id)
    assert (await api.client.transcribe(interaction_id)).state == Interaction.STATE_QUEUED
    store.claim_job(30).fail_job("the audio is corrupt")
    with pytest.raises(StateError, match="the audio is corrupt"):
        await asyncio.to_thread(api.client.blocking.wait, interaction_id)


async def test_client_paginates_interaction_list(api, store):
    interaction_ids = [create_job(store, patient_id="p") for _ in range(5)]
    create_job(store)
    hour_ago = datetime.now() - timedelta(hours=1)
    page_items = api.client.list(patient_id="p", created_from=hour_ago, page_size=2)
    assert [item.id async for item in page_items] == interaction_ids[::-1]
    assert [item async for item in api.client.list(created_before=hour_ago)] == []


async def test_transcript_larger_than_message_limit_is_complete(api, store):
    interaction_id, expected = (
        create_job(store),
        build_transcript(*[f" {n:02000}" for n in range(2500)]),
    )
    store.claim_job(30).complete_job(expected)
    expected.text = "".join(segment.text for segment in expected.segments).lstrip()
    assert await api.client.transcript(interaction_id) == expected


async def test_unfinished_stream_returns_stored_finals_and_audio(api, store):
    interaction_id = create_live_writer(store).id
    transcript = await api.client.transcript(interaction_id)
    assert (transcript.text, transcript.HasField("duration")) == (CANARY, False)
    assert [chunk async for chunk in api.client.audio(interaction_id, offset=5)] == [AUDIO[5:]]


async def test_keep_nothing_job_is_deleted_after_read(api, backend, store):
    interaction_id = create_job(store, keep_nothing=True)
    store.claim_job(30).complete_job(build_transcript("once"))
    assert backend.get_object_sizes() == {}
    assert (await api.client.transcript(interaction_id)).text == "once"
    with pytest.raises(NotFoundError):
        await api.client.get(interaction_id)


async def test_idempotency_key_creates_one_job(api, backend):
    first = await api.client.submit(WAV, idempotency_key="k")
    assert await api.client.submit(WAV, idempotency_key="k") == first
    with pytest.raises(InvalidInputError, match="idempotency_key"):
        await api.client.submit(WAV, idempotency_key="k", patient_id="another")
    assert len(backend.get_object_sizes()) == 1


@embedded_only
@pytest.mark.parametrize(
    ("container", "codec", "is_live"),
    [
        ("wav", "pcm_s16le", True),
        ("flac", "flac", False),
        ("mp3", "libmp3lame", False),
        ("mp4", "aac", False),
        ("ogg", "libopus", True),
        ("webm", "libopus", True),
    ],
)
async def test_upload_duration_is_probed_for_every_format(
    api, monkeypatch, container, codec, is_live
):
    for module in ("upload", "interactions"):  # so that the file spans many parts
        monkeypatch.setattr(f"stapes.gateway.handlers.{module}.PART_BYTES", 3000)
    audio = encode_audio(NOISE, container, codec, live=is_live)
    interaction = await api.client.submit(
        audio[start : start + 3000] for start in range(0, len(audio), 3000)
    )
    assert interaction.duration.ToMilliseconds() == pytest.approx(3000, abs=150)


@embedded_only
@pytest.mark.parametrize(
    ("build_audio", "fields", "message"),
    [
        (lambda: b"", {}, "empty"),
        (lambda: b"Dear colleague,", {}, "not WAV"),
        (lambda: repeat(b"Dear colleague," * 5000), {}, "not WAV"),
        (lambda: NINE_HOUR_WAV_HEADER + bytes(1000), {}, "8 hours"),
        (lambda: chain([NINE_HOUR_WAV_HEADER], repeat(bytes(1 << 16))), {}, "8 hours"),
        (lambda: b"odd", {"config": RAW_CONFIG}, "inside a sample"),
        (lambda: "/no/such/file.wav", {}, "cannot read"),
        (lambda: WAV, {"config": ConversationConfig(language="xx")}, "language"),
        (lambda: WAV, {"patient_id": "p" * 201}, "patient_id"),
    ],
)
async def test_invalid_input_is_rejected_and_stores_nothing(
    api, backend, build_audio, fields, message
):
    with pytest.raises(InvalidInputError, match=message):
        await api.client.submit(build_audio(), **fields)
    assert backend.get_object_sizes() == {}


@embedded_only
@pytest.mark.parametrize(
    ("requests", "message"),
    [
        ([Request(audio=b"ab")], "first message"),
        ([Request(header={"size_bytes": (2 << 30) + 1})], "2 GB"),
        (
            [Request(header={"size_bytes": NINE_HOUR_BYTES, "raw_audio": RAW_CONFIG.raw_audio})],
            "8 hours",
        ),
        ([HEADER, HEADER], "audio or end"),
        ([HEADER, Request(audio=bytes(PART_BYTES))], "without an end"),
        ([HEADER, Request(audio=b"ab"), Request(end={})], "sha256"),
        (
            [
                HEADER,
                Request(audio=b"ab"),
                Request(end={"sha256": hashlib.sha256(b"ba").hexdigest()}),
            ],
            "sha256",
        ),
    ],
)
async def test_invalid_upload_is_rejected_and_stores_nothing(api, backend, requests, message):
    with pytest.raises(InvalidInputError, match=message):
        await api.send_upload(*requests)
    assert backend.get_object_sizes() == {}


async def test_cancelled_submit_stores_nothing(api, backend):
    cancelled = threading.Event()

    def generate_chunks():
        yield bytes(2 * PART_BYTES)
        cancelled.wait()

    submit_task = asyncio.create_task(api.client.submit(generate_chunks(), RAW_CONFIG))
    await asyncio.to_thread(wait_until, backend.get_object_sizes)
    submit_task.cancel()
    await asyncio.gather(submit_task, return_exceptions=True)
    cancelled.set()
    await asyncio.to_thread(wait_until, lambda: not api.handler.upload_limiter.active_count)
    await asyncio.to_thread(wait_until, lambda: not backend.get_object_sizes())
    assert [item async for item in api.client.list()] == []


async def test_cancelled_upload_call_stores_nothing(api, backend):
    cancelled = threading.Event()

    def generate_requests():
        yield from (HEADER, Request(audio=bytes(PART_BYTES)))
        cancelled.wait()

    call = api.stub.UploadAudio.future(generate_requests())
    await asyncio.to_thread(wait_until, backend.get_object_sizes)
    call.cancel()
    cancelled.set()
    await asyncio.to_thread(wait_until, lambda: not backend.get_object_sizes())


@embedded_only
async def test_idle_upload_releases_slot_after_timeout(store, monkeypatch):
    async def send_header_and_stall():
        yield HEADER
        await asyncio.Event().wait()

    monkeypatch.setattr(interactions, "MAX_CONCURRENT_UPLOADS", 1)
    handler = InteractionHandler(FakePipeline().create_backend(idle_seconds=0.1))
    context = RequestContext(Principal(TENANT, "test", frozenset()), "UploadAudio", "", store, None)
    outcomes = await asyncio.gather(
        *(handler.upload_audio(context, send_header_and_stall()) for _ in range(2)),
        return_exceptions=True,
    )
    assert (list(map(type, outcomes)), handler.upload_limiter.active_count) == (
        [IdleError, OverloadedError],
        0,
    )


async def test_memory_is_bounded_during_upload_and_download(api):
    tracemalloc.start()
    try:
        interaction = await api.client.submit(repeat(bytes(1 << 20), 64), RAW_CONFIG)
        size = sum([len(chunk) async for chunk in api.client.audio(interaction.id)])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert size == 64 << 20
    assert peak < 24 << 20


async def test_interactions_are_isolated_by_tenant(api, store):
    interaction_id = create_live_writer(store).id
    api.tenant = "other"
    methods = pb.DESCRIPTOR.services_by_name["InteractionService"].methods
    methods_with_id = [method for method in methods if "id" in method.input_type.fields_by_name]
    for method in methods_with_id:
        call, request = (
            getattr(api.stub, method.name),
            getattr(pb, method.input_type.name)(id=interaction_id),
        )
        with pytest.raises(grpc.RpcError) as error_info:
            await asyncio.to_thread(next, await asyncio.to_thread(call, request))
        assert error_info.value.code() == grpc.StatusCode.NOT_FOUND
    assert len(methods_with_id) == 7
    assert [item async for item in api.client.list()] == []
    assert store.get_interaction(TENANT, interaction_id).state == Interaction.STATE_LIVE


@servers_only
async def test_database_outage_is_reported_and_watch_continues(api, backend, store):
    interaction_id = create_job(store)
    async with aclosing(api.client.watch(interaction_id)) as changes:
        await anext(changes)
        backend.postgres.stop()
        try:
            with pytest.raises(StorageError, match="the database cannot be reached"):
                await api.client.get(interaction_id)
            await asyncio.sleep(0.6)
        finally:
            backend.postgres.start()
        await api.client.cancel(interaction_id)
        assert (await anext(changes)).state == Interaction.STATE_CANCELLED
