"""Detects mention spans by dictionary lookup, word suffix and grammar rules."""

from collections.abc import Iterable, Iterator, Sequence

from stapes.notes.entities.abbreviations import AbbreviationResolver
from stapes.notes.entities.genre import Genre
from stapes.notes.entities.mention import Mention, Sentence
from stapes.notes.entities.spelling_correction import SpellingCorrector
from stapes.notes.entities.terms import TermIndex
from stapes.notes.parsing.document import Document
from stapes.notes.parsing.patterns import TaggedText
from stapes.notes.parsing.tokens import Token

# Grammar rule type to (mention type, the only genre in which the rule applies).
GENRE_SPECIFIC_TYPES = {
    "REACTION": ("SYMPTOM", Genre.SIDE_EFFECTS),
    "CHEMICAL": ("DRUG", Genre.RESEARCH),
    "OUTCOME": ("FINDING", Genre.RESEARCH),
}


class MentionDetector:
    """Detects mentions in one document, whose sentences must be passed in text order."""

    def __init__(self, document: Document, terms: TermIndex) -> None:
        self._document = document
        self._table = document.table
        self._terms = terms
        self._spelling = SpellingCorrector(document, terms)
        self._abbreviations = AbbreviationResolver(document.text)

    def build_sentence(self, tokens: list[Token], speaker: str, turn_index: int) -> Sentence:
        tokens, corrected_indexes = self._spelling.correct_tokens(tokens)
        mentions = _select_longest_spans(self._find_term_mentions(tokens))
        for mention in mentions:
            mention.approximate = any(i in corrected_indexes for i in mention.span)
        return Sentence(tokens, speaker, turn_index, self._tag_tokens(tokens, mentions), mentions)

    def apply_grammar_rules(self, sentence: Sentence, genre: Genre) -> None:
        candidates = [m for m in sentence.mentions if self._is_relevant_mention(m, sentence, genre)]
        for rule_type, pattern in self._table.grammar:
            type, required_genre = GENRE_SPECIFIC_TYPES.get(rule_type, (rule_type, genre))
            if genre is required_genre:
                candidates += [Mention(span, type) for span in pattern.find_spans(sentence.tagged)]
        # Rank negation-initial spans last: "no sleep problems" does not affirm "no sleep".
        denials = {span.start for span in self._table.cues["negation"].find_spans(sentence.tagged)}
        candidates.sort(key=lambda mention: mention.span.start in denials)
        mentions = [m for m in _select_longest_spans(candidates) if m.type != "NONE"]
        for mention in mentions:
            mention.type = self._refine_mention_type(mention, sentence)
        sentence.mentions = self._abbreviations.resolve_mentions(sentence.tokens, mentions)
        sentence.tagged = self._tag_tokens(sentence.tokens, sentence.mentions)

    def _refine_mention_type(self, mention: Mention, sentence: Sentence) -> str:
        """Returns the type of `mention`, refined by its head word if it is a generic FINDING."""
        head = sentence.tokens[mention.span[-1]].key
        if mention.type == "FINDING" and mention.name and self._table.has_class(head, "COMPLAINT"):
            return "SYMPTOM"
        if mention.type == "FINDING" and self._table.has_class(head, "DIAGNOSIS"):
            return "DISEASE"
        return "DRUG" if mention.type == "SUBSTANCE" else mention.type

    def _is_relevant_mention(self, mention: Mention, sentence: Sentence, genre: Genre) -> bool:
        if mention.type != "SUBSTANCE" or genre is Genre.RESEARCH:
            return True
        cues, tagged, span = self._table.cues, sentence.tagged, mention.span
        dose = cues["dose"].match_at(tagged, span.stop)
        return bool(
            (dose and "%" not in sentence.get_keys(dose))
            or cues["supplement"].match_at(tagged, span.stop)
            or cues["taken"].match_before(tagged, span.start, 5)
            or cues["measured_out"].match_before(tagged, span.start, 3)
        )

    def _find_term_mentions(self, tokens: list[Token]) -> Iterator[Mention]:
        keys, text = [token.key for token in tokens], self._document.text
        for start, token in enumerate(tokens):
            if not token.is_word:
                continue
            for stop, term in self._terms.find_terms_at(keys, start):
                if text.startswith(term.cased_form, token.start, tokens[stop - 1].end):
                    yield Mention(range(start, stop), term.type, term.name)
            if not self._terms.get_term(token.key) and (type := self._terms.infer_type(token.key)):
                yield Mention(range(start, start + 1), type)

    def _tag_tokens(self, tokens: Sequence[Token], mentions: Iterable[Mention]) -> TaggedText:
        class_tags, token_tags = self._table.class_tags, []
        for token in tokens:
            tags = self._table.tags_by_key.get(token.key, "")
            if token.key[-1].isnumeric() and not token.key[0].isalpha():
                tags += class_tags["NUM"]
            elif token.key in self._terms.body_sites:
                tags += class_tags["SITE"]
            elif self._spelling.is_unknown_word(token.key):
                tags += class_tags["UNKNOWN"]
            token_tags.append(tags)
        for mention in mentions:
            if mention.type != "NONE":
                name = "DRUG" if mention.type in ("DRUG", "SUBSTANCE") else "PROBLEM"
                for i in mention.span:
                    token_tags[i] += class_tags[name]
        return TaggedText([token.key for token in tokens], token_tags)


def _select_longest_spans(candidates: Iterable[Mention]) -> list[Mention]:
    """Returns disjoint `candidates` by start index, preferring longer, then earlier ones."""
    covered: set[int] = set()
    selected = []
    for mention in sorted(candidates, key=lambda mention: -len(mention.span)):
        if covered.isdisjoint(mention.span):
            covered.update(mention.span)
            selected.append(mention)
    return sorted(selected, key=lambda mention: mention.span.start)
