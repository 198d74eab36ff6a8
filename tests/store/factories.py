"""Test data factories and helpers for the store, worker and API tests."""

import asyncio
import hashlib
import time
from contextlib import asynccontextmanager
from dataclasses import replace

from google.protobuf.duration_pb2 import Duration

from stapes.errors import StorageError
from stapes.store.schema import NANOS_PER_SECOND
from stapes.v1.config_pb2 import ConversationConfig
from stapes.v1.interaction_pb2 import CreateInteractionRequest, ListInteractionsRequest, Upload
from stapes.v1.transcript_pb2 import Event, Segment, Transcript
from stapes.worker.worker import Worker, WorkerConfig
from tests.support.polling import wait_until

TENANT = "clinic"
CANARY = "zebra-quinidine"
CONFIG = ConversationConfig(language="en", keyterms=[{"text": CANARY}])
AUDIO = CANARY.encode() * 100
FAST_WORKER_CONFIG = WorkerConfig(
    heartbeat_interval_seconds=0.02,
    poll_interval_seconds=0.02,
    retry_delay_seconds=0.05,
    backoff_seconds=(0, 0),
)


class OffsetClock:
    def __init__(self):
        self.offset_nanos = 0

    def __call__(self):
        return time.time_ns() + self.offset_nanos

    def advance_time(self, seconds=0, days=0):
        self.offset_nanos += (seconds + days * 86_400) * NANOS_PER_SECOND


def build_segment(id, text=CANARY, speaker="S1"):
    return Segment(id=id, is_final=True, text=text, speaker=speaker, end=Duration(seconds=id))


def build_transcript(*texts):
    segments = [build_segment(id, text) for id, text in enumerate(texts, 1)]
    return Transcript(segments=segments, events=[Event(message="e")], duration=Duration(seconds=9))


def create_upload(store, parts=(AUDIO,), tenant=TENANT):
    writer = store.begin_upload(tenant, ConversationConfig())
    for part in parts:
        writer.append_audio(part)
    digest = hashlib.sha256(b"".join(parts)).hexdigest()
    writer.complete_upload(digest, 9)
    return Upload(id=writer.id, sha256=digest)


def create_job(store, parts=(AUDIO,), tenant=TENANT, **fields):
    fields = {"config": CONFIG, "upload": create_upload(store, parts, tenant), **fields}
    return store.create_job(tenant, CreateInteractionRequest(**fields)).id


def create_live_writer(store, tenant=TENANT, **fields):
    """Returns a writer that has stored audio, a segment, an event and a checkpoint."""
    writer = store.attach_writer(tenant, store.create_live_interaction(tenant, CONFIG, **fields).id)
    writer.append_audio(AUDIO)
    writer.append_results([build_segment(1)], [Event(message=CANARY)], b"embedding")
    return writer


def list_interaction_ids(store, tenant=TENANT, **filters):
    page = store.list_interactions(tenant, ListInteractionsRequest(**filters))
    return [interaction.id for interaction in page.interactions]


def read_segment_texts(store, id):
    return [segment.text for segment in store.read_segments(TENANT, id)]


@asynccontextmanager
async def run_worker(store, transcribe, **overrides):
    worker = Worker(store, transcribe, replace(FAST_WORKER_CONFIG, **overrides))
    task = asyncio.create_task(worker.run())
    try:
        yield
    finally:
        assert task.cancel(), "the worker exited before it was cancelled"
        await asyncio.gather(task, return_exceptions=True)


async def wait_for_interaction(store, id, predicate):
    def get_matching_interaction():
        interaction = store.get_interaction(TENANT, id)
        return predicate(interaction) and interaction

    return await asyncio.to_thread(
        wait_until, get_matching_interaction, ignored_errors=StorageError
    )


async def wait_for_interaction_end(store, id):
    return await wait_for_interaction(
        store, id, lambda interaction: interaction.HasField("end_time")
    )
