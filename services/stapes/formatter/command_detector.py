"""Splits dictated words into text and voice commands."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from stapes.core.commands import Command, Slot, SlotType
from stapes.core.formatting_options import Punctuation
from stapes.core.stream_config import StreamConfig
from stapes.core.transcript import CommandMatch, Word, join_tokens
from stapes.formatter.formatter import Formatter
from stapes.formatter.preprocessing.token_sequence import TokenSequence
from stapes.formatter.preprocessing.tokenizer import tokenize_words
from stapes.formatter.taggers.entities import Number
from stapes.formatter.taggers.numbers import read_number
from stapes.language.commands.grammar import (
    CommandParse,
    CommandParser,
    compile_grammar,
    find_phrase_ends,
    is_pause,
)
from stapes.language.commands.patterns import get_match_key

MID_SENTENCE_PREFIX = "and "  # prevents sentence-initial capitalization of a slot's text


@dataclass(frozen=True, slots=True)
class WordChunk:
    words: tuple[Word, ...]
    finalized_offset: int  # sample offset of the boundary with the next chunk
    command: CommandMatch | None = None


class CommandDetector:
    """Detects voice commands, which start after a pause or a spoken period and end at a pause."""

    def __init__(self, config: StreamConfig, commands: tuple[Command, ...]) -> None:
        self._grammar = compile_grammar(commands, config.language)
        self._language = self._grammar.language
        self._options = config.formatting
        self._finalized_offset = 0
        self._last_word = Word("")  # the last word emitted
        self._is_at_start = True  # no word was emitted since the start, a long pause or a flush
        self.pending_words: tuple[Word, ...] = ()  # a possible command prefix
        self._pending_follows_period = False

    def process_words(
        self, words: tuple[Word, ...], finalized_offset: int, is_cut: bool
    ) -> list[WordChunk]:
        """Buffers `words`; returns alternating text and command chunks, text first and last."""
        self.pending_words, self._finalized_offset = self.pending_words + words, finalized_offset
        return self._split_pending_words(can_wait=True, is_cut=is_cut)

    def flush(self) -> list[WordChunk]:
        chunks = self._split_pending_words(can_wait=False, is_cut=False)
        self._is_at_start = True
        return chunks

    def _split_pending_words(self, can_wait: bool, is_cut: bool) -> list[WordChunk]:
        words, chunks = self.pending_words, []
        parser = CommandParser(self._grammar, words, self._parse_number)
        position, stop = 0, len(words)
        for start, follows_pause in self._iter_command_starts(words):
            if start < position:
                continue
            parses = parser.parse_commands(start)
            if not follows_pause and any(parse.pattern.has_text_slot for parse in parses):
                continue
            is_incomplete = is_cut if parses else parser.expects_words and follows_pause
            reaches_end = not parses or parses[-1].span.stop == len(words)
            if can_wait and (parser.expects_slot or (is_incomplete and reaches_end)):
                stop, self._pending_follows_period = start, not follows_pause
                break
            for parse in parses:
                chunks.append(self._build_chunk(position, parse.span.start))
                position = parse.span.stop
                chunks.append(self._build_chunk(parse.span.start, position, parse))
        chunks.append(self._build_chunk(position, stop))
        self.pending_words = words[stop:]
        return chunks

    def _iter_command_starts(self, words: Sequence[Word]) -> Iterator[tuple[int, bool]]:
        """Yields (index, follows_pause) for each index in `words` where a command may start."""
        pauses = set(find_phrase_ends(words))
        if words and (self._is_at_start or is_pause(self._last_word, words[0])):
            pauses.add(0)
        keys = [get_match_key(word.text) for word in words]
        sentence_starts = {0} if self._pending_follows_period else set()
        self._pending_follows_period = False
        for index in range(len(words)):
            if index in pauses or index in sentence_starts:
                yield index, index in pauses
            match = self._language.punctuation_phrases.match_phrase(keys, index)
            if match and match[0].ends_sentence and self._options.punctuation is Punctuation.SPOKEN:
                sentence_starts.add(match[1])

    def _build_chunk(self, start: int, stop: int, parse: CommandParse | None = None) -> WordChunk:
        words, offset = self.pending_words, self._finalized_offset
        if start < stop:
            self._last_word, self._is_at_start = words[stop - 1], False
        if stop != len(words):
            offset = (self._last_word.end + words[stop].start) // 2
        command = self._build_command_match(parse) if parse else None
        return WordChunk(words[start:stop], offset, command)

    def _build_command_match(self, parse: CommandParse) -> CommandMatch:
        command, words = parse.pattern.command, self.pending_words
        command_words = words[parse.span.start : parse.span.stop]
        slots, flags = [], [word.review_flag for word in command_words]
        for match in parse.matches:
            value = match.value
            if isinstance(match.element, Slot) and match.element.type is SlotType.TEXT:
                formatter = Formatter(self._language, self._options, MID_SENTENCE_PREFIX)
                tokens = formatter.preview_words(words[match.span.start : match.span.stop])
                value = join_tokens(tokens).strip()
                flags += [token.review_flag for token in tokens]
            if match.element.name:
                slots.append((match.element.name, value))
        verbatim = " ".join(word.text for word in command_words)
        review_flag = next(filter(None, flags), None)
        return CommandMatch(command.id, tuple(slots), command.effect, verbatim, review_flag)

    def _parse_number(self, words: Sequence[Word]) -> str | None:
        """Returns the digits of `words`, or None if they are not one unambiguous number."""
        tokens = tokenize_words(words, self._language)
        while tokens and tokens[-1].punctuation:
            tokens.pop()
        number = read_number(TokenSequence(tokens, self._language), 0)
        if isinstance(number, Number) and number.end == len(tokens) and number.template == "{}":
            return number.digits
        return None
