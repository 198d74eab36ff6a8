"""Proposes edits of uncertain words with an LLM, whose prior bonus is at most `MAX_LLM_BONUS`."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from stapes.core.formatting_options import Punctuation
from stapes.core.stream_config import StreamConfig
from stapes.core.stream_items import RecognitionResult
from stapes.core.transcript import CorrectionSource, Word, normalize_word, normalize_words
from stapes.corrector import prompt
from stapes.corrector.prompt import CorrectionPrompt, EditResponse, SuggestedEdit, normalize_text
from stapes.models.llm_client import LlmClient
from stapes.rescoring.context import RescoringContext
from stapes.rescoring.edit import Edit, get_original_text, slice_span
from stapes.rescoring.edit_selector import AMBIGUITY_MARGIN
from stapes.rescoring.proposers.vocabulary.terms import compile_keyterms
from stapes.rescoring.scored_edit import ScoredEdit

# Prior log ratios, as natural logs.
SUGGESTION_BONUS = 3.0
MAX_LLM_BONUS = 4.0  # from suggestion and ranking together
OOV_LOG_RATIO = 8.0  # of a known word to an out-of-vocabulary word
DRUG_OOV_LOG_RATIO = 4.0  # lower, since a wrong drug is worse than a misspelling

RANKING_WEIGHT = 0.5  # the LLM's weight in the prior; the remainder is the vocabulary's
HIGH_CONFIDENCE = 0.8  # a known word with this confidence is not uncertain
MAX_RANKED_EDITS = 8  # per final
MAX_EDIT_WORDS = 4
MIN_LENGTH_RATIO = 0.5  # between an edit and the words that it replaces
CONTEXT_CHARACTERS = 600
RANKING_PREFIX_CHARACTERS = 120  # short, because vLLM does not cache prefixes while scoring
RANKING_SUFFIX_WORDS = 5
MAX_RESPONSE_TOKENS = 256

EditKey = tuple[range, str]  # an edit's `words` and `text`
Words = Sequence[Word]


class LlmProposer:
    def __init__(self, llm: LlmClient, context: RescoringContext, config: StreamConfig) -> None:
        self._llm = llm
        self._context = context
        self._safety = context.rescorer.safety
        self._config = config
        self._keyterms = compile_keyterms((), context.language.code)  # replaced for each final
        self._prompt = CorrectionPrompt.from_config(config.correctors, context.lexicon)
        self._history = _truncate_context(config.text_before, CONTEXT_CHARACTERS)

    async def propose_edits(self, result: RecognitionResult) -> Sequence[Edit]:
        words, history, language = result.words, self._history, self._context.language.code
        self._history = _truncate_context(f"{history} {normalize_words(words)}", CONTEXT_CHARACTERS)
        self._keyterms = await asyncio.to_thread(compile_keyterms, result.keyterms, language)
        candidates = await asyncio.to_thread(self._find_candidates, result)
        reachable = (scored for scored in candidates if scored.total_score > -MAX_LLM_BONUS)
        eligible = [e.edit for e in reachable if self._is_eligible_edit(words, e, candidates)]
        eligible = eligible[:MAX_RANKED_EDITS]
        uncertain = {i for i, word in enumerate(words) if self._is_uncertain_word(word)}
        uncertain.update(*(edit.words for edit in eligible))
        if not uncertain:
            return []
        uncertain_words = [normalize_word(words[i]) for i in sorted(uncertain)]
        messages = self._prompt.build_messages(history, normalize_words(words), uncertain_words)
        async with self._llm.enforce_timeout():
            ranking = asyncio.create_task(self._compute_llm_bonuses(history, words, eligible))
            try:
                reply = await self._llm.generate_json(messages, EditResponse, MAX_RESPONSE_TOKENS)
                bonuses = await ranking
            finally:
                ranking.cancel()
                await asyncio.gather(ranking, return_exceptions=True)
        for key in {key for edit in reply.edits for key in self._find_suggested_edits(words, edit)}:
            if uncertain.intersection(key[0]):
                bonuses[key] = bonuses.get(key, 0) + SUGGESTION_BONUS
        return await asyncio.to_thread(self._apply_bonuses, result, candidates, bonuses)

    def _find_candidates(self, result: RecognitionResult) -> list[ScoredEdit]:
        words, config = result.words, self._config
        is_spoken = config.formatting.punctuation is Punctuation.SPOKEN
        edits = [self._build_edit(words, *key) for key in _find_review_alternatives(words)]
        proposer = self._context.vocabulary_proposer
        edits += proposer.propose_edits(
            words, self._keyterms, config.correctors.vocabulary, is_spoken
        )
        unique = {(e.words, e.text): e for e in edits if e.text != _join_span(words, e.words)}
        return self._context.rescorer.score_edits(result.acoustic_output, words, unique.values())

    def _is_uncertain_word(self, word: Word) -> bool:
        text, language = normalize_word(word), self._context.language
        if text in language.number_words or text in language.command_words:
            return False  # no edit may change these
        is_flagged = word.review_flag is not None
        return word.confidence < HIGH_CONFIDENCE or is_flagged or not self._is_known_text(text)

    def _is_eligible_edit(
        self, words: Words, candidate: ScoredEdit, candidates: Sequence[ScoredEdit]
    ) -> bool:
        # The LLM must not decide between competing drugs or competing review alternatives.
        edit = candidate.edit
        if self._safety.check_edit([[word] for word in words], edit):
            return False
        flags = filter(None, (words[index].review_flag for index in edit.words))
        if any([*map(normalize_text, flag.alternatives)] != [edit.text] for flag in flags):
            return False
        drugs = self._safety.get_drug_set(edit.text)
        return not drugs or not any(
            other.overlaps_span(edit.words)
            and other.total_score > candidate.total_score - AMBIGUITY_MARGIN
            and self._safety.get_drug_set(other.edit.text) - drugs
            for other in candidates
        )

    async def _compute_llm_bonuses(
        self, history: str, words: Words, edits: list[Edit]
    ) -> dict[EditKey, float]:
        """Returns a prior bonus for each of `edits`, or {} if the LLM returns no scores."""

        def build_text(span: range, text: str) -> str:
            prefix = f"{history} {normalize_words(words[: span.start])}"
            prefix = _truncate_context(prefix, RANKING_PREFIX_CHARACTERS)
            suffix = normalize_words(words[span.stop : span.stop + RANKING_SUFFIX_WORDS])
            # The heading gives the first word a left context.
            heading = f"{self._config.correctors.specialty or 'Medical'} dictation:"
            return " ".join(filter(None, (heading, prefix, text, suffix)))

        pairs = [
            [build_text(e.words, t) for t in (e.text, _join_span(words, e.words))] for e in edits
        ]
        texts = list(dict.fromkeys(text for pair in pairs for text in pair))
        if not texts or not (log_probs := await self._llm.score_texts(texts)):
            return {}
        scores = dict(zip(texts, log_probs, strict=True))
        return {
            (e.words, e.text): RANKING_WEIGHT * (scores[new] - scores[old] - e.prior_log_ratio)
            for e, (new, old) in zip(edits, pairs, strict=True)
        }

    def _find_suggested_edits(self, words: Words, suggestion: SuggestedEdit) -> Iterator[EditKey]:
        # Only short replacements by known words of a similar length are accepted.
        texts = [normalize_word(word) for word in words]
        old, new = (normalize_text(text).split() for text in (suggestion.heard, suggestion.spoken))
        for start in range(len(words)):
            if texts[start : start + len(old)] == old:
                for part, text in prompt.find_substitutions(old, new):
                    span = range(start + part.start, start + part.stop)
                    is_short = max(len(span), len(text.split())) <= MAX_EDIT_WORDS
                    low, high = sorted(map(len, (_join_span(words, span), text)))
                    if is_short and low >= MIN_LENGTH_RATIO * high and self._is_known_text(text):
                        yield span, text

    def _apply_bonuses(
        self,
        result: RecognitionResult,
        candidates: list[ScoredEdit],
        bonuses: Mapping[EditKey, float],
    ) -> list[Edit]:
        """Returns the eligible edits that have positive `bonuses`, with their priors increased."""
        words, edits = result.words, []
        bonuses = {key: min(bonus, MAX_LLM_BONUS) for key, bonus in bonuses.items() if bonus > 0}
        by_key = {(e.edit.words, e.edit.text): e for e in candidates}
        new_edits = [self._build_edit(words, *key) for key in bonuses if key not in by_key]
        candidates = self._context.rescorer.score_edits(result.acoustic_output, words, new_edits)
        by_key |= {(e.edit.words, e.edit.text): e for e in candidates}
        for key, candidate in by_key.items():
            if key in bonuses and self._is_eligible_edit(words, candidate, list(by_key.values())):
                log_ratio = candidate.edit.prior_log_ratio + bonuses[key]
                edits.append(Edit(*key, CorrectionSource.LLM, log_ratio))
        return edits

    def _build_edit(self, words: Words, span: range, text: str) -> Edit:
        """Returns an edit of `span` to `text`, with a prior that excludes the LLM's bonus."""
        log_ratio = 0.0
        if not self._is_known_text(get_original_text(slice_span(words, span))):
            log_ratio = DRUG_OOV_LOG_RATIO if self._safety.get_drug_set(text) else OOV_LOG_RATIO
        return Edit(span, text, CorrectionSource.LLM, log_ratio)

    def _is_known_text(self, text: str) -> bool:
        terms, lexicon = self._keyterms.zipfs, self._context.lexicon
        return text in terms or all(w in terms or lexicon.has_word(w) for w in text.split())


def _find_review_alternatives(words: Words) -> Iterator[EditKey]:
    for flag, group in groupby(range(len(words)), lambda index: words[index].review_flag):
        indexes = list(group)
        for text in flag.alternatives if flag else ():
            yield range(indexes[0], indexes[-1] + 1), normalize_text(text)


def _join_span(words: Words, span: range) -> str:
    return normalize_words(slice_span(words, span))


def _truncate_context(text: str, max_characters: int) -> str:
    text = text.strip()
    return text if len(text) <= max_characters else text[-max_characters - 1 :].partition(" ")[2]
