"""Buffers the formatter stage's segments and events until they are emitted."""

from stapes.core.stream_config import StreamConfig
from stapes.core.transcript import CommandMatch, Event, EventType, Segment, Token, Word


class OutputBuffer:
    """Buffers the segments and events of all channels, and assigns the segment ids."""

    def __init__(self, config: StreamConfig) -> None:
        self._next_id = config.resume.last_id + 1
        self._items: list[Segment | Event] = []
        self._interim_tokens: tuple[Token, ...] = ()
        self.interim_owner: object = None

    def add_final(
        self, words: tuple[Word, ...], tokens: tuple[Token, ...], language: str, offset: int
    ) -> None:
        speaker = get_speaker(words)
        self._items.append(Segment(self._next_id, True, words, tokens, speaker, offset, language))
        self._next_id += 1
        self._interim_tokens, self.interim_owner = (), None

    def add_interim(
        self, words: tuple[Word, ...], tokens: tuple[Token, ...], language: str, owner: object
    ) -> None:
        if tokens != self._interim_tokens:
            speaker = get_speaker(words)
            segment = Segment(self._next_id, False, words, tokens, speaker, language=language)
            self._items.append(segment)
            self._interim_tokens, self.interim_owner = tokens, owner

    def add_command(self, words: tuple[Word, ...], command: CommandMatch) -> None:
        span = words[0].start, words[-1].end
        self._items.append(Event(EventType.COMMAND, *span, "a command was spoken", command=command))

    def drain_outputs(self) -> list[Segment | Event]:
        items, self._items = self._items, []
        return items


def get_speaker(words: tuple[Word, ...]) -> int:
    return words[0].speaker if words else 0
