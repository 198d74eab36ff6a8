"""The formatter stage: decides when words become final, and formats them."""

import asyncio
import re
from collections.abc import Iterator
from contextlib import aclosing
from dataclasses import replace
from itertools import pairwise

from stapes.core.async_streams import Stream
from stapes.core.commands import Command, Effect
from stapes.core.stream_config import MAX_TEXT_BEFORE_CHARACTERS, StreamConfig
from stapes.core.stream_items import (
    CommandsUpdate,
    Drained,
    LongPause,
    PipelineOutput,
    RecognitionResult,
    RecognizerOutput,
    UtteranceState,
)
from stapes.core.transcript import CommandMatch, Word, join_tokens
from stapes.formatter.command_detector import CommandDetector, WordChunk
from stapes.formatter.formatter import Formatter
from stapes.formatter.output_buffer import OutputBuffer, get_speaker
from stapes.formatter.preprocessing.tokenizer import is_sentence_end
from stapes.language import load_language
from stapes.language.commands.document import Document
from stapes.language.commands.grammar import compile_grammar, find_phrase_ends

LOOKAHEAD_WORDS = 4  # required after a split, to show that it is not inside a number or a phrase
MAX_UNMATCHED_SELECT_WORDS = 2
MAX_PENDING_WORDS = 200  # an unbounded digit sequence is flushed above this length


async def format_stream(
    source: Stream[RecognizerOutput], config: StreamConfig
) -> Stream[PipelineOutput]:
    await _precompile_commands(config.commands, config)
    output = OutputBuffer(config)
    writers = [_ChannelWriter(config, output) for _ in config.channel_roles or [None]]
    async with aclosing(source):
        async for item in source:
            if isinstance(item, RecognitionResult):
                writers[item.utterance.channel].process_result(item)
            elif isinstance(item, LongPause):
                writers[item.channel].flush()
            elif isinstance(item, CommandsUpdate):
                await _precompile_commands(item.commands, config)
                writers[0].set_commands(item.commands)
            elif isinstance(item, Drained):
                for writer in writers:
                    writer.flush()
            for result in output.drain_outputs():
                yield result
            if not isinstance(item, RecognitionResult | LongPause | CommandsUpdate):
                yield item


async def _precompile_commands(commands: tuple[Command, ...], config: StreamConfig) -> None:
    """Compiles and caches the grammar of `commands`. Awaits a worker thread."""
    if commands:
        await asyncio.to_thread(compile_grammar, commands, config.language)


class _ChannelWriter:
    def __init__(self, config: StreamConfig, output: OutputBuffer) -> None:
        self._config = config
        self._output = output
        self._language = config.language
        self._document = _restore_document(config)
        self._speaker = config.resume.last_speaker
        self._pending: tuple[Word, ...] = ()
        self._finalized_offset = 0
        self._detector: CommandDetector | None = None
        self._reset_formatter()
        self.set_commands(config.commands)

    def set_commands(self, commands: tuple[Command, ...]) -> None:
        if self._detector and self._detector.pending_words:
            self.flush()
        self._detector = CommandDetector(self._config, commands) if commands else None

    def process_result(self, result: RecognitionResult) -> None:
        utterance, words = result.utterance, result.words
        if utterance.language not in ("", self._language):
            self._commit_pending_words()
            self._language = utterance.language
            self._reset_formatter()
        if not utterance.final:
            self._emit_interim(words)
            return
        is_cut = utterance.state is UtteranceState.CUT
        if self._detector:
            chunks = self._detector.process_words(words, result.finalized_offset, is_cut)
            words = self._execute_commands(chunks)
        else:
            self._finalized_offset = max(self._finalized_offset, result.finalized_offset)
        if words or not (self._detector and self._detector.pending_words):
            self._buffer_and_commit_words(words, is_cut)
        self._emit_interim(())

    def flush(self) -> None:
        if self._detector:
            trailing_words = self._execute_commands(self._detector.flush())
            self._pending += trailing_words
        self._commit_pending_words()

    def _emit_interim(self, interim_words: tuple[Word, ...]) -> None:
        command_prefix = self._detector.pending_words if self._detector else ()
        words = self._pending + command_prefix + interim_words
        if self._config.interims and words:
            tokens = self._formatter.preview_words(words)
            self._output.add_interim(words, tokens, self._language, self)

    def _execute_commands(self, chunks: list[WordChunk]) -> tuple[Word, ...]:
        """Emits `chunks` through the last command, and returns the words after that command."""
        for chunk in chunks[:-1]:
            self._finalized_offset = max(self._finalized_offset, chunk.finalized_offset)
            if command := chunk.command and self._resolve_selection(chunk.command):
                self._output.add_command(chunk.words, self._apply_command(command))
            else:
                self._pending += chunk.words
                self._commit_pending_words()
        self._finalized_offset = max(self._finalized_offset, chunks[-1].finalized_offset)
        return chunks[-1].words

    def _resolve_selection(self, command: CommandMatch) -> CommandMatch | None:
        """Returns `command`, with the slot of a SELECT replaced by the closest document text.

        Returns None if no text matches and the slot exceeds `MAX_UNMATCHED_SELECT_WORDS` words.
        """
        if command.effect is not Effect.SELECT:
            return command
        [(name, text)] = command.slots
        if closest_text := self._document.find_closest_text(text):
            return replace(command, slots=((name, closest_text),))
        # The editor may contain words that are unknown to the server.
        return command if len(text.split()) <= MAX_UNMATCHED_SELECT_WORDS else None

    def _apply_command(self, command: CommandMatch) -> CommandMatch:
        if command.effect is not Effect.NONE:
            argument = command.slots[0][1] if command.slots else ""
            self._document.apply_effect(command.effect, argument)
            self._reset_formatter()
        text_before = self._document.text_before_cursor[-MAX_TEXT_BEFORE_CHARACTERS:]
        return replace(command, finalized_offset=self._finalized_offset, text_before=text_before)

    def _reset_formatter(self) -> None:
        language = load_language(self._language)
        text_before = self._document.text_before_cursor[-MAX_TEXT_BEFORE_CHARACTERS:]
        self._formatter = Formatter(language, self._config.formatting, text_before)

    def _buffer_and_commit_words(self, words: tuple[Word, ...], is_cut: bool) -> None:
        self._pending += words
        for word_count in list(self._iter_sentence_lengths()):
            self._commit_words(word_count)
        if is_cut:
            splits = range(len(self._pending) - LOOKAHEAD_WORDS, 0, -1)
        elif words and self._formatter.needs_lookahead(self._pending):
            delayed_count = len(self._pending) - len(words)  # already delayed by one utterance
            has_lookahead = delayed_count > 0 and len(words) >= LOOKAHEAD_WORDS
            splits = range(delayed_count, delayed_count + has_lookahead)
        else:
            self._commit_pending_words()
            return
        if word_count := next(filter(self._is_safe_split, splits), 0):
            self._commit_phrases(word_count)
        if len(self._pending) > MAX_PENDING_WORDS:
            self._commit_pending_words()

    def _commit_pending_words(self) -> None:
        """Commits all pending words, or an empty final if only an interim must be retracted."""
        if self._pending or self._output.interim_owner is self:
            self._commit_phrases(len(self._pending))

    def _iter_sentence_lengths(self) -> Iterator[int]:
        """Yields the word count of each complete sentence or speaker turn in the pending words."""
        words = self._pending if self._config.conversation else ()
        language, start = load_language(self._language), 0
        for index, (word, next_word) in enumerate(pairwise(words)):
            is_end = next_word.text[:1].isupper() and is_sentence_end(words, index, language)
            if word.speaker != next_word.speaker or is_end:
                yield index + 1 - start
                start = index + 1

    def _is_safe_split(self, word_count: int) -> bool:
        """Returns whether the first `word_count` pending words format identically in isolation."""
        tokens = self._formatter.preview_words(self._pending)
        prefix = tuple(token for token in tokens if token.words.start < word_count)
        return prefix == self._formatter.preview_words(self._pending[:word_count])

    def _commit_phrases(self, word_count: int) -> None:
        """Commits the first `word_count` pending words, split at pauses if commands are enabled."""
        # Commands act on the last final, so every pause ends one, regardless of the endpointing.
        start = 0
        for end in find_phrase_ends(self._pending[:word_count])[:-1] if self._detector else ():
            if self._is_safe_split(end - start):
                self._commit_words(end - start)
                start = end
        self._commit_words(word_count - start)

    def _commit_words(self, word_count: int) -> None:
        words, self._pending = self._pending[:word_count], self._pending[word_count:]
        if words and get_speaker(words) != self._speaker:
            self._speaker, self._document = get_speaker(words), Document()
            self._reset_formatter()
        offset = self._finalized_offset
        if self._pending:
            offset = (words[-1].end + self._pending[0].start) // 2
        tokens, had_selection = self._formatter.commit_words(words), self._document.has_selection
        self._output.add_final(words, tokens, self._language, offset)
        self._document.insert_text(join_tokens(tokens))
        if had_selection:
            self._reset_formatter()


def _restore_document(config: StreamConfig) -> Document:
    """Returns a `Document` of `config.text_before`, with one phrase per sentence if resuming."""
    if not config.resume.last_id:
        return Document(config.text_before)
    document = Document()
    for sentence in re.split(r"(?<=[.?!])(?=\s)", config.text_before):
        document.insert_text(sentence)
    return document
