"""The state that another replica needs to resume a stream."""

from collections.abc import Sequence
from dataclasses import replace

from stapes.core import stream_items as items
from stapes.core.stream_config import StreamConfig
from stapes.core.stream_items import RecognitionResult
from stapes.core.transcript import CommandMatch, Event, Segment
from stapes.mesh.wire import StreamItem


class StreamCheckpoint:
    """Derives the resume state of one stage from its requests and responses."""

    def __init__(self, config: StreamConfig) -> None:
        self._config = config
        self._speaker_embeddings = list(config.resume.speaker_embeddings)
        self._pending: list[RecognitionResult] = []  # words that a formatter has not emitted yet

    def record_exchange(self, request: StreamItem | None, responses: Sequence[StreamItem]) -> None:
        match request:
            case items.KeytermsUpdate():
                self._config = replace(self._config, keyterms=request.keyterms)
            case items.CommandsUpdate():
                self._config = replace(self._config, commands=request.commands)
            case RecognitionResult() if RecognitionResult not in map(type, responses):
                finals = [result for result in self._pending if result.final]
                self._pending = [*finals, request.strip_audio().strip_acoustic_output()]
                self._discard_pending_words(request.utterance.channel, end=0)
            case items.LongPause():
                self._discard_pending_words(request.channel)
            case items.Drained():
                self._pending = []
        for response in responses:
            self._record_response(response)

    def take_resume_state(self) -> tuple[StreamConfig, list[RecognitionResult]]:
        """Returns the resume config and the pending results to resend. Clears `_pending`."""
        resume = replace(self._config.resume, speaker_embeddings=self._speaker_embeddings)
        pending, self._pending = self._pending, []
        return replace(self._config, resume=resume), pending

    def _record_response(self, response: StreamItem) -> None:
        config = self._config
        match response:
            case RecognitionResult(final=True, finalized_offset=offset):
                self._config = config.advance_offset(offset, response.utterance.channel)
            case items.DiarizerCheckpoint():
                self._speaker_embeddings.append(response.speaker_embeddings)
            case Segment(final=True, words=words, finalized_offset=offset):
                speaker = response.speaker if words else None
                self._config = config.apply_final(response.id, response.text, offset, speaker)
                if words:
                    self._discard_pending_words(config.get_channel(response.speaker), words[-1].end)
            case Event(command=CommandMatch() as command):
                self._config = config.apply_command(command.text_before, command.finalized_offset)
                self._discard_pending_words(response.channel, end=response.end)

    def _discard_pending_words(self, channel: int, end: float = float("inf")) -> None:
        """Discards the pending words of `channel` that end at or before the sample `end`."""

        def trim_words(result: RecognitionResult) -> RecognitionResult:
            if result.utterance.channel != channel:
                return result
            return replace(result, words=tuple(word for word in result.words if word.end > end))

        self._pending = [result for result in map(trim_words, self._pending) if result.words]
