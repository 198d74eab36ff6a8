"""The corrector stage: runs each proposer on every final, and rescores its edits."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol, TypeGuard

from stapes.core.async_streams import Stream
from stapes.core.stream_config import StreamConfig
from stapes.core.stream_items import RecognitionResult, RecognizerOutput
from stapes.core.transcript import Event, EventType
from stapes.corrector.second_pass import SecondPassProposer
from stapes.errors import UnavailableError
from stapes.models.acoustic.interface import AcousticModel
from stapes.rescoring.context import RescoringContext, resolve_language
from stapes.rescoring.edit import Edit

if TYPE_CHECKING:
    from stapes.models.llm_client import LlmClient


class Proposer(Protocol):
    """Proposes edits for the non-empty finals of one stream and language, in audio order."""

    async def propose_edits(self, result: RecognitionResult) -> Sequence[Edit]:
        """Returns edits of `result.words`. Raises UnavailableError on failure or timeout."""


@dataclass(repr=False)
class Corrector:
    config: StreamConfig
    get_context: Callable[[StreamConfig], RescoringContext | None]
    second_pass_model: AcousticModel | None
    llm: "LlmClient | None"
    _proposers: dict[RescoringContext, list[Proposer]] = field(default_factory=dict, init=False)

    async def correct_stream(self, items: Stream[RecognizerOutput]) -> Stream[RecognizerOutput]:
        async with aclosing(items):
            async for item in items:
                if _needs_correction(item):
                    async with aclosing(self._correct_final(item)) as outputs:
                        async for output in outputs:
                            yield output
                else:
                    yield item

    async def _correct_final(self, final: RecognitionResult) -> Stream[RecognizerOutput]:
        """Yields an event for each proposer that is unavailable, then the corrected `final`."""
        config = resolve_language(self.config, final.utterance)
        try:
            context = await asyncio.to_thread(self.get_context, config)
        except UnavailableError as error:  # Triton is unreachable
            context = None
            yield _build_skipped_event(final, error)
        if context:  # an unformatted language has no safety rules, and therefore no corrections
            if context not in self._proposers:
                self._proposers[context] = list(self._build_proposers(context))
            for proposer in self._proposers[context]:
                try:
                    edits = await proposer.propose_edits(final)
                except UnavailableError as error:
                    yield _build_skipped_event(final, error)
                    continue
                if edits:
                    final = await asyncio.to_thread(context.apply_edits, final, edits)
        yield final

    def _build_proposers(self, context: RescoringContext) -> Iterator[Proposer]:
        if self.second_pass_model and self.config.correctors.second_opinion:
            yield SecondPassProposer(self.second_pass_model, context.lexicon, context.language)
        if self.llm and self.config.correctors.llm:
            from stapes.corrector.llm_proposer import LlmProposer

            yield LlmProposer(self.llm, context, self.config)


def _needs_correction(item: RecognizerOutput) -> TypeGuard[RecognitionResult]:
    return isinstance(item, RecognitionResult) and bool(item.words) and item.utterance.state.final


def _build_skipped_event(final: RecognitionResult, error: UnavailableError) -> Event:
    span = final.words[0].start, final.words[-1].end
    return Event(EventType.CORRECTION_SKIPPED, *span, str(error))
