"""A live dictation. The server is stateless, so a reconnect replays the unfinalized audio."""

from collections.abc import Iterable

from google.protobuf.duration_pb2 import Duration

from stapes.client.journal import Journal
from stapes.client.live_stream import LiveStream
from stapes.core.stream_config import ResumeState, StreamConfig
from stapes.core.transcript import SAMPLE_RATE
from stapes.protocol.event_deduplication import get_latest_events, is_duplicate_event
from stapes.protocol.messages import CHUNK_BYTES
from stapes.protocol.profile_merging import merge_options
from stapes.protocol.raw_audio import get_byte_rate
from stapes.v1.command_pb2 import Commands
from stapes.v1.config_pb2 import DictationConfig
from stapes.v1.dictation_pb2 import DictateRequest, DictateResponse
from stapes.v1.dictation_pb2_grpc import DictationServiceStub
from stapes.v1.transcript_pb2 import Event

RETRY_TIMEOUT_SECONDS = 30
MAX_UNFINALIZED_SECONDS = 120  # upper bound on the delay between speech and its final
NANOSECONDS_PER_SAMPLE = 10**9 // SAMPLE_RATE


class Dictation(LiveStream[DictateRequest, DictateResponse]):
    def __init__(
        self,
        stub: DictationServiceStub,
        address: str,
        config: DictationConfig,
        chunks: Iterable[bytes] | None,
    ) -> None:
        self._config = DictationConfig()  # sent at the start of each connection
        self._config.CopyFrom(config)
        replay = config.replay
        resume = ResumeState(0, {0: _convert_to_samples(replay.settled)}, replay.last_segment_id)
        self._state = StreamConfig(text_before=config.formatting.text_before, resume=resume)
        self._origin_seconds = replay.audio_start.seconds  # stream time of the first pushed byte
        self._byte_rate = get_byte_rate(config.raw_audio)
        self._events: list[Event] = []  # of the audio that a reconnect would replay
        self._earlier_events: list[Event] = []
        journal = Journal(eviction_bytes=self._byte_rate or CHUNK_BYTES)
        super().__init__(stub.Dictate, address, journal, RETRY_TIMEOUT_SECONDS, chunks)

    def set_commands(self, commands: Commands) -> None:
        """Replaces the active commands with `commands`, starting with the current utterance."""
        self._journal.add_control(Commands.FromString(commands.SerializeToString()))

    def _build_first_request(self, offset: int) -> DictateRequest | None:
        if offset > self._get_replay_offset():  # the journal evicted audio after the last final
            max_unfinalized_bytes = self._byte_rate * MAX_UNFINALIZED_SECONDS
            if not 0 < max_unfinalized_bytes <= self._journal.min_retained_bytes:
                return None
            # The evicted audio was sent long ago and produced no final, so it was silence.
            start_seconds = self._origin_seconds + offset // self._byte_rate
            self._config.replay.audio_start.seconds = start_seconds
            self._update_state(self._state.advance_offset(start_seconds * SAMPLE_RATE))
        self._earlier_events = list(self._events)
        return DictateRequest(config=self._config)

    def _process_response(self, response: DictateResponse) -> list[DictateResponse]:
        segment, event, replay = response.segment, response.event, self._config.replay
        if response.HasField("config") and self._has_response:
            return []
        if response.config.profile:  # pin the echoed options, since the profile may change
            merge_options(self._config, response.config)
            replay.SetInParent()
        elif event.HasField("command"):
            offset = _convert_to_samples(event.command.settled)
            self._update_state(self._state.apply_command(event.command.text_before, offset))
        elif response.HasField("event"):
            if is_duplicate_event(event, self._earlier_events):
                return []
            self._events.append(event)
            latest_events = get_latest_events([*replay.events, event])
            replay.ClearField("events")
            replay.events.extend(latest_events)
        elif segment.is_final:
            offset = _convert_to_samples(segment.settled)
            self._update_state(self._state.apply_final(segment.id, segment.text, offset, speaker=0))
        return [response]

    def _update_state(self, state: StreamConfig) -> None:
        """Copies `state` into the next connection's config, and releases the finalized audio."""
        self._state, replay = state, self._config.replay
        self._config.formatting.text_before = state.text_before
        replay.last_segment_id = state.resume.last_id
        replay.settled.FromNanoseconds(state.resume.finalized_offsets[0] * NANOSECONDS_PER_SAMPLE)
        self._events = [old for old in self._events if old.end.seconds >= replay.settled.seconds]
        if self._byte_rate:  # a container can only be replayed from its header
            replay.audio_start.seconds = max(replay.audio_start.seconds, state.replay_start_seconds)
            self._journal.release_audio(self._get_replay_offset())

    def _get_replay_offset(self) -> int:
        return (self._config.replay.audio_start.seconds - self._origin_seconds) * self._byte_rate


def _convert_to_samples(duration: Duration) -> int:
    return duration.ToNanoseconds() // NANOSECONDS_PER_SAMPLE
