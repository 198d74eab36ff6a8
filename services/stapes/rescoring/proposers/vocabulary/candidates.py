"""Generates replacements for recognized letters: single terms, word forms and two-word splits."""

from collections.abc import Iterator, Sequence

from rapidfuzz import fuzz, process

from stapes.language.lexicon.fuzzy_matching import FuzzyMatch, FuzzyMatcher, FuzzyQuery
from stapes.language.lexicon.lexicon import Lexicon
from stapes.language.lexicon.morphology import MorphologicalAnalyzer
from stapes.rescoring.proposers.vocabulary.spelling_correction import find_correct_spelling

MIN_SPLIT_LETTERS = 6
MIN_ANCHOR_LETTERS = 4
MAX_ANCHORS = 3
MIN_ANCHOR_SIMILARITY_PERCENT = 65
MAX_REMAINDER_MATCHES = 5
UNMARKED_ELISION_COUNT = 2  # the first elisions precede nouns, where models drop the apostrophe
POST_ELISION_LETTERS = frozenset("aeiouyhàâéèêîôœ")


class CandidateGenerator:
    """Generates fuzzy matches for one utterance, and caches every lookup without eviction."""

    def __init__(self, matchers: Sequence[FuzzyMatcher], lexicon: Lexicon) -> None:
        self._matchers = matchers
        self._lexicon = lexicon
        self._cache: dict[str, list[list[FuzzyMatch]]] = {}

    def find_matches(self, letters: str, max_per_matcher: int | None = None) -> list[FuzzyMatch]:
        if letters not in self._cache:
            query = FuzzyQuery(letters, self._lexicon.rules)
            self._cache[letters] = [matcher.find_matches(query) for matcher in self._matchers]
        return [match for matches in self._cache[letters] for match in matches[:max_per_matcher]]

    def find_word_forms(self, words: Sequence[str]) -> Iterator[FuzzyMatch]:
        """Yields the elided forms, respellings and compounds that match the joined `words`."""
        lexicon, rules = self._lexicon, self._lexicon.rules
        letters, has_oov = "".join(words).replace("-", ""), not all(map(lexicon.has_word, words))
        for clitic in rules.elisions:
            is_unmarked = has_oov and clitic in rules.elisions[:UNMARKED_ELISION_COUNT]
            if letters.startswith(clitic[:-1] if is_unmarked else clitic):
                host = letters.removeprefix(clitic[:-1]).removeprefix("'")
                for match in self.find_matches(host) if host[:1] in POST_ELISION_LETTERS else ():
                    if match.text[0] in POST_ELISION_LETTERS:
                        yield FuzzyMatch(clitic + match.text, match.distance)
        if has_oov and (word := find_correct_spelling(letters, lexicon)):
            yield FuzzyMatch(word, 0)
        if has_oov and len(words) == 1 and rules.compound_linkers and lexicon.morphology:
            compounds = self._find_compounds(letters, lexicon.morphology)
            yield from (match for match in compounds if lexicon.has_word(match.text))

    def _find_compounds(self, text: str, analyzer: MorphologicalAnalyzer) -> Iterator[FuzzyMatch]:
        """Yields compounds of a valid prefix or suffix of `text` and a match for the remainder."""
        indexes = range(MIN_ANCHOR_LETTERS, len(text) - MIN_ANCHOR_LETTERS + 1)
        for index in [i for i in indexes if analyzer.get_compound_part(text[:i])][-1:]:
            for match in self.find_matches(text[index:], MAX_REMAINDER_MATCHES):
                yield FuzzyMatch(text[:index] + match.text, match.distance)
        for index in [i for i in indexes if analyzer.get_compound_part(text[i:])][:1]:
            for match in self.find_matches(text[:index], MAX_REMAINDER_MATCHES):
                yield FuzzyMatch(match.text + text[index:], match.distance)

    def find_splits(self, letters: str) -> Iterator[FuzzyMatch]:
        """Yields two-term matches: one term for a prefix of `letters`, and one for the suffix."""
        if len(letters) < MIN_SPLIT_LETTERS:
            return
        texts = (match.text for match in self.find_matches(letters))
        terms = [text for text in texts if MIN_ANCHOR_LETTERS <= len(text) < len(letters)]
        cutoff = MIN_ANCHOR_SIMILARITY_PERCENT
        for anchor, percent, _ in process.extract(
            letters, terms, scorer=fuzz.partial_ratio, limit=MAX_ANCHORS, score_cutoff=cutoff
        ):
            alignment = fuzz.partial_ratio_alignment(anchor, letters)
            assert alignment
            head, tail = letters[: alignment.dest_start], letters[alignment.dest_end :]
            rest = max(head, tail, key=len)
            anchor_distance = len(anchor) * (100 - percent) / 50 + min(len(head), len(tail))
            for match in self.find_matches(rest, MAX_REMAINDER_MATCHES) if rest else ():
                text = f"{match.text} {anchor}" if rest is head else f"{anchor} {match.text}"
                yield FuzzyMatch(text, anchor_distance + match.distance)
