"""Extracts mentions, numbers, laterality and negations, to verify a statement's citations."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from stapes.notes.entities.assertion import find_scope
from stapes.notes.entities.mention import Mention, Sentence
from stapes.notes.parsing.rule_table import RuleTable

STEM_LENGTH = 4  # "smokes" and "smoking" share a stem
CONTEXT_TOKENS = 8  # maximum distance from a word to the number that it labels
UNIT_CLASSES = ("UNIT", "MEASURE", "PERIOD")


@dataclass(frozen=True, slots=True)
class NumberClaim:
    value: tuple[str, ...]  # as written: "twenty five", "120 / 80"
    unit: str
    left_context: tuple[str, ...]  # content words since the previous number, nearest first


@dataclass(frozen=True, slots=True)
class MentionClaim:
    """A mention, with the dose and the concepts that modify the mention in its sentence."""

    mention: Mention
    words: frozenset[str]
    dose: tuple[str, ...]
    concepts: frozenset[str]


class Claims:
    def __init__(self, sentences: Sequence[Sentence], text: str, table: RuleTable) -> None:
        self._text, self._table = text, table
        self.keys = {token.key for sentence in sentences for token in sentence.tokens}
        self.content_words = {key for key in self.keys if self._is_content_word(key)}
        self.mentions = [claim for s in sentences for claim in self._extract_mentions(s)]
        self.numbers = [claim for s in sentences for claim in self._extract_numbers(s)]
        self.sides = {side for s in sentences for side in self._extract_lateralities(s)}
        self.concepts = {
            name for s in sentences for name in self._find_concepts(s, 0, len(s.tokens))
        }
        self.has_negation = any(
            table.cues["negation"].has_match(s.tagged) or s.answer_polarity == "no"
            for s in sentences
        )
        self.negation_by_stem: dict[str, set[bool]] = defaultdict(set)  # the polarities that occur
        self.non_mention_stems: set[str] = set()
        for sentence in sentences:
            self._record_negations(sentence)

    def _is_content_word(self, key: str) -> bool:
        return key[-1].isalnum() and not self._table.has_class(key, "FUNCTION", "REPORTING")

    def _find_concepts(self, sentence: Sentence, start: int, stop: int) -> frozenset[str]:
        cues, tagged = self._table.concepts, sentence.tagged
        return frozenset(name for name, cue in cues.items() if cue.has_match(tagged, start, stop))

    def _extract_mentions(self, sentence: Sentence) -> Iterator[MentionClaim]:
        start = 0
        for mention in sentence.mentions:
            stop = max(span.stop for span in (mention.span, *mention.dosing.values()))
            is_drug = mention.is_drug
            yield MentionClaim(
                mention,
                frozenset(filter(self._is_content_word, sentence.get_keys(mention.span))),
                tuple(filter(self._is_number, sentence.get_keys(mention.dosing.get("dose", ())))),
                self._find_concepts(sentence, min(start, stop), stop) if is_drug else frozenset(),
            )
            start = stop if is_drug else start

    def _is_number(self, key: str) -> bool:
        return (key[-1].isnumeric() and not key[0].isalpha()) or self._table.has_class(key, "NUM")

    def _extract_numbers(self, sentence: Sentence) -> Iterator[NumberClaim]:
        tokens, previous_stop = sentence.tokens, 0
        for span in self._table.cues["quantity"].find_spans(sentence.tagged):
            keys, offset = sentence.get_keys(span), tokens[span.start].start
            parts = [key if self._is_number(key) or key == "." else "/" for key in keys]
            has_dash = self._text[offset - 1 : offset] in ("-", "−")
            if has_dash and not self._text[offset - 2 : offset - 1].isalnum():
                parts.insert(0, "-")
            value = tuple(key for i, key in enumerate(parts) if key != "/" or parts[i - 1] != "/")
            next_key = tokens[span.stop].key if span.stop < len(tokens) else ""
            unit = next_key if self._table.has_class(next_key, *UNIT_CLASSES) else ""
            context = range(max(previous_stop, span.start - CONTEXT_TOKENS), span.start)
            context_words = filter(self._is_content_word, sentence.get_keys(reversed(context)))
            yield NumberClaim(value, unit, tuple(context_words))
            previous_stop = span.stop + bool(unit)

    def _extract_lateralities(self, sentence: Sentence) -> Iterator[tuple[str, str]]:
        """Yields (laterality, body part within 3 tokens or "") for each side cue in `sentence`."""
        cues, tokens, has_class = self._table.cues, sentence.tokens, self._table.has_class
        pseudo_cues = {i for span in cues["pseudo_side"].find_spans(sentence.tagged) for i in span}
        for index, *_ in cues["side"].find_spans(sentence.tagged):
            window = (index + distance for distance in (1, 2, 3, -1, -2, -3))
            parts = [i for i in window if 0 <= i < len(tokens) and has_class(tokens[i].key, "BODY")]
            if index not in pseudo_cues or parts[:1] == [index + 1]:
                sides = (name for name in ("LEFT", "RIGHT") if has_class(tokens[index].key, name))
                yield next(sides, "BOTH"), tokens[parts[0]].key if parts else ""

    def _record_negations(self, sentence: Sentence) -> None:
        tokens, table = sentence.tokens, self._table
        cues = sentence.exclude_mentions(table.cues["negation"].find_spans(sentence.tagged))
        scoped_cues = [cue for cue in cues if cue.stop < len(tokens) and tokens[cue.stop].is_word]
        negated_indexes = {i for cue in scoped_cues for i in find_scope(sentence, cue, table)}
        mention_indexes, answer = sentence.get_mention_indexes(), sentence.answer_polarity
        for i, token in enumerate(tokens):
            if self._is_content_word(token.key) and not any(i in cue for cue in cues):
                polarities = self.negation_by_stem[token.key[:STEM_LENGTH]]
                if sentence.answer or not sentence.is_question:
                    polarities.add(answer == "no" if answer else i in negated_indexes)
                if i not in mention_indexes:
                    self.non_mention_stems.add(token.key[:STEM_LENGTH])
