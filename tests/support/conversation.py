"""The test conversation, a fault-injection proxy and a fake pipeline."""

import asyncio
import json
import re
import socket
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from stapes.app.text_formatting import format_text
from stapes.client import Client, ConversationConfig, RawAudio, Start
from stapes.core.stream_config import Correctors
from stapes.core.stream_items import Drained, Flush
from stapes.core.transcript import SAMPLE_RATE, Segment, Token, Word, to_samples
from stapes.gateway.backend import Backend
from stapes.gateway.request_stream import ConcurrencyLimiter
from stapes.language.lexicon.lexicon import load_lexicon
from stapes.runtime.settings import Settings
from stapes.transcript_formats import text
from tests.support.audio import AUDIO_DIRECTORY, load_recording
from tests.support.servers import HOST

TURNS = json.loads((AUDIO_DIRECTORY / "conversation.json").read_bytes())["turns"]
SPEAKER_LABELS = {"doctor": "S1", "patient": "S2"}
BYTES_PER_SECOND = 2 * SAMPLE_RATE
RESPONSE_TIMEOUT_SECONDS = 60


def load_first_turns(turn_count):
    speech = load_recording("conversation")[: to_samples(TURNS[turn_count - 1]["end"])]
    return np.pad(speech, (0, to_samples(0.4)))


def get_expected_lines(turn_count=None, speaker_labels=SPEAKER_LABELS):
    lines = [f"{speaker_labels[turn['speaker']]}: {turn['text']}" for turn in TURNS[:turn_count]]
    return normalize_lines("\n".join(lines).replace("twenty five milligrams", "25 mg"))


def get_transcript_lines(transcript):
    return normalize_lines(text(transcript))


def normalize_lines(transcript_text):
    """Returns the lines of `transcript_text`, with punctuation, case and spelling normalized."""
    normalized = re.sub(r"[.,?!]", "", transcript_text).lower()
    return normalized.replace("mm-hmm", "mm-hm").splitlines()


def build_raw_start(channels=1, keep_nothing=False, idempotency_key="", **fields):
    raw = RawAudio(sample_rate=SAMPLE_RATE, channels=channels)
    config = ConversationConfig(raw_audio=raw, **fields)
    return Start(config=config, keep_nothing=keep_nothing, idempotency_key=idempotency_key)


def get_response_types(responses):
    """Returns the type of each of `responses`, omitting the timer-driven acknowledgements."""
    types = (response.WhichOneof("response") for response in responses)
    return [name for name in types if name != "acknowledged"]


def get_finals(responses):
    return [response.segment for response in responses if response.segment.is_final]


def read_stored_audio(client, interaction_id):
    return b"".join(client.interactions.audio(interaction_id))


class ResponseReader:
    """Reads a live stream and records every response in `responses`."""

    def __init__(self, stream):
        self.stream = stream
        self.responses = []

    def read_until(self, predicate):
        timeout_timer = threading.Timer(RESPONSE_TIMEOUT_SECONDS, self.stream.close)
        timeout_timer.start()
        try:
            while not any(map(predicate, self.responses)):
                response = next(self.stream, None)
                texts = [segment.text for segment in get_finals(self.responses)]
                assert response, f"the stream ended without the expected response: {texts}"
                self.responses.append(response)
        finally:
            timeout_timer.cancel()

    def read_until_acknowledged(self, byte_count):
        self.read_until(lambda response: response.acknowledged >= byte_count)

    def read_until_text(self, expected_text):
        self.read_until(
            lambda response: response.segment.is_final and expected_text in response.segment.text
        )

    def read_to_end(self):
        self.responses.extend(self.stream)
        return self.responses


class FaultInjectionProxy:
    """A TCP proxy to a server that the test started."""

    def __init__(self, address):
        self._target = HOST, int(address.rpartition(":")[2])
        self._listener = socket.create_server((HOST, 0))
        self._sockets = []
        self._discarding_sockets = set()
        self.address = f"{HOST}:{self._listener.getsockname()[1]}"
        # By sender, "client" or "server": a byte string that triggers one disconnect.
        self.disconnect_triggers = {}
        self.disconnect_count = 0
        threading.Thread(target=self._accept_connections, daemon=True).start()

    def drop_connections(self):
        sockets, self._sockets = self._sockets, []
        self.disconnect_count += bool(sockets)
        for connection in sockets:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def discard_responses(self):
        """Discards the server's bytes on each open connection, until that connection closes."""
        self._discarding_sockets.update(self._sockets[::2])

    def close(self):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.drop_connections()

    def _accept_connections(self):
        with suppress(OSError):
            while True:
                sockets = self._listener.accept()[0], socket.create_connection(self._target)
                self._sockets += sockets
                for direction in (("client", *sockets), ("server", *sockets[::-1])):
                    threading.Thread(
                        target=self._forward_bytes, args=direction, daemon=True
                    ).start()

    def _forward_bytes(self, sender, source, sink):
        with suppress(OSError), source:
            while data := source.recv(1 << 16):
                if sender in self.disconnect_triggers and self.disconnect_triggers[sender] in data:
                    del self.disconnect_triggers[sender]
                    self.drop_connections()
                elif sink not in self._discarding_sockets:
                    sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)


@contextmanager
def connect_through_proxy(address):
    proxy = FaultInjectionProxy(address)
    try:
        with Client(proxy.address) as client:
            yield proxy, client
    finally:
        proxy.close()


@dataclass
class FakePipeline:
    """A pipeline that emits one final at each flush and at the end."""

    unblocked: threading.Event = field(default_factory=threading.Event)  # clear it to block `run`
    injected_error: Exception | None = None  # raised at the next request
    calls: list = field(default_factory=list)  # each call's config and requests

    def create_backend(self, idle_seconds=60):
        self.unblocked.set()
        limiter = ConcurrencyLimiter(8, "streams")
        load = partial(load_lexicon, Settings().cache_dir)
        return Backend(self.run, Correctors(), limiter, idle_seconds, None, format_text, load)

    async def run(self, config, requests):
        self.calls.append((config, received := []))
        segment_id, offset = config.resume.last_id, config.resume.finalized_offsets.get(0, 0)
        byte_count = 2 * config.resume.audio_start

        async def append_end_sentinel():
            async for request in requests:
                yield request
            yield None

        async for request in append_end_sentinel():
            while not self.unblocked.is_set():  # noqa: ASYNC110 (another thread sets it)
                await asyncio.sleep(0.005)
            if self.injected_error:
                raise self.injected_error
            received.append(request)
            if isinstance(request, bytes):
                byte_count += len(request)
            elif request is None or isinstance(request, Flush):
                if (end := byte_count // 2) > offset:
                    word = Word(f"{offset}-{end}", offset, end, speaker=1)
                    segment_id, offset = segment_id + 1, end
                    yield Segment(segment_id, True, (word,), (Token(word.text, range(1)),), 1, end)
                yield Drained(end, ended=request is None)
