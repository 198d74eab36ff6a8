"""Proposes edits that replace a phrase with a similar voice command that matches the audio."""

from collections.abc import Sequence
from dataclasses import replace

from stapes.core.acoustic import AcousticOutput
from stapes.core.commands import Command, Slot, SlotType
from stapes.core.transcript import CorrectionSource, Word, normalize_word, normalize_words
from stapes.language.commands.grammar import CommandParser, compile_grammar, find_phrase_ends
from stapes.rescoring.context import RescoringContext
from stapes.rescoring.edit import Edit, slice_span
from stapes.rescoring.proposers.command_candidates import CommandCandidate, CommandCandidateSearch
from stapes.rescoring.safety import SafetyRules
from stapes.rescoring.scored_edit import ScoredEdit

MAX_PHRASE_WORDS = 12
MIN_LENGTH_RATIO = 0.4  # of an edit's text to the text that it replaces

# Natural-log margins by which a command's acoustic score may trail that of the recognized words.
NONWORD_MARGIN = 8.0
REAL_WORD_MARGIN = 4.0  # "scratch test" may really have been spoken
OPEN_SLOT_MARGIN_SCALE = 0.4  # if only open slots match: "selected cases" is not "select {text}"
MATCHED_LETTER_BONUS = 1.0  # per letter of the phrase's words that already match the command
MAX_MATCHED_LETTERS = 6
CHANGED_LETTER_BONUS = 0.2
MIN_COMMAND_GAIN = 3.5  # the total score at which EditSelector replaces even several valid words
MIN_AMBIGUITY_MARGIN = 2.0  # two commands within this margin are both rejected


class CommandProposer:
    def __init__(
        self, context: RescoringContext, commands: tuple[Command, ...], output: AcousticOutput
    ) -> None:
        self._rescorer = context.rescorer
        self._grammar = compile_grammar(commands, context.language.code)
        self._output = output

    def propose_edits(self, edits: Sequence[Edit]) -> list[Edit]:
        """Returns the `edits` that alter no command, plus new edits that correct commands."""
        words, start = self._output.words, 0
        parser = CommandParser(self._grammar, words, self._parse_number)
        protected: set[int] = set()
        command_edits: list[Edit] = []
        for end in find_phrase_ends(words):
            if start >= end:
                continue
            if parses := parser.parse_commands(start):
                for match in (match for parse in parses for match in parse.matches):
                    element = match.element
                    if not isinstance(element, Slot) or element.type is SlotType.LETTERS:
                        protected.update(match.span)
                end = parses[-1].span.stop
            elif correction := self._find_command_edit(range(start, end), edits):
                edit, candidate = correction
                command_edits.append(edit)
                protected |= {*range(start, end)} - {start + i for i in candidate.open_slot_indexes}
            start = end
        return [edit for edit in edits if protected.isdisjoint(edit.words)] + command_edits

    def _parse_number(self, words: Sequence[Word]) -> str:
        """Returns the placeholder value "0" if `words` can be a number, and "" otherwise."""
        return "0" if self._grammar.can_be_number([*map(normalize_word, words)]) else ""

    def _find_command_edit(
        self, phrase: range, base_edits: Sequence[Edit]
    ) -> tuple[Edit, CommandCandidate] | None:
        if len(phrase) > MAX_PHRASE_WORDS:
            return None
        words, safety = self._output.words, self._rescorer.safety
        texts, words_by_index = [normalize_word(words[i]) for i in phrase], [[w] for w in words]
        search = CommandCandidateSearch(self._grammar, texts)
        candidates = {_build_edit(c, texts, phrase, safety): c for c in search.find_candidates()}
        edits = [edit for edit in candidates if not _is_deletion(edit, words)]
        scored = self._score_edits([e for e in edits if not safety.check_edit(words_by_index, e)])
        if not (accepted := [e for e in scored if e.total_score >= MIN_COMMAND_GAIN]):
            return None
        best, *rest = sorted(accepted, key=lambda e: -e.acoustic_log_ratio)
        candidate = candidates[best.edit]
        competitors = [e for e in rest if candidates[e.edit].signature != candidate.signature]
        # A misrecognized "stop lisinopril" must never become "stop listening".
        drugs = [
            e for e in base_edits if best.overlaps_span(e.words) and safety.get_drug_set(e.text)
        ]
        competitors += [e for e in self._score_edits(drugs) if e.edit.words == best.edit.words]
        threshold = best.acoustic_log_ratio - MIN_AMBIGUITY_MARGIN
        is_ambiguous = any(other.acoustic_log_ratio > threshold for other in competitors)
        return None if is_ambiguous else (best.edit, candidate)

    def _score_edits(self, edits: list[Edit]) -> list[ScoredEdit]:
        return self._rescorer.score_edits(self._output, self._output.words, edits)


def _is_deletion(edit: Edit, words: Sequence[Word]) -> bool:
    """Returns whether `edit` adds no word, or has a length ratio below `MIN_LENGTH_RATIO`."""
    old, new = normalize_words(slice_span(words, edit.words)), edit.text
    return set(new.split()) <= set(old.split()) or len(new) < MIN_LENGTH_RATIO * len(old)


def _build_edit(
    candidate: CommandCandidate, words: Sequence[str], phrase: range, safety: SafetyRules
) -> Edit:
    new_words, list_values = candidate.words, candidate.list_value_words
    prefix = _count_common_prefix(words, new_words)
    suffix = _count_common_prefix(words[prefix:][::-1], new_words[prefix:][::-1])
    changed = new_words[prefix : len(new_words) - suffix]
    slot_letters = sum(len(words[index]) for index in candidate.open_slot_indexes)
    matched_letters = len("".join(new_words)) - slot_letters - len("".join(changed))
    if not set(changed).isdisjoint(list_values):  # "insert" is no evidence for the value after it
        matched_letters = sum(len(word) for word in list_values if word not in changed)
    is_valid = safety.are_known_words(words[prefix : len(words) - suffix])
    margin = REAL_WORD_MARGIN if is_valid else NONWORD_MARGIN
    margin += MATCHED_LETTER_BONUS * min(matched_letters, MAX_MATCHED_LETTERS)
    margin += CHANGED_LETTER_BONUS * len("".join(changed))
    if candidate.open_slot_indexes and matched_letters <= 0:
        margin *= OPEN_SLOT_MARGIN_SCALE
    span = range(phrase.start + prefix, phrase.stop - suffix)
    edit = Edit(span, " ".join(changed), CorrectionSource.COMMAND, 0)
    return replace(edit, prior_log_ratio=ScoredEdit(edit, margin).acoustic_score + MIN_COMMAND_GAIN)


def _count_common_prefix(words: Sequence[str], other_words: Sequence[str]) -> int:
    """Returns the common prefix length in words, excluding the last word of either sequence."""
    pairs = list(zip(words, other_words, strict=False))[:-1]
    return next((i for i, (first, second) in enumerate(pairs) if first != second), len(pairs))
