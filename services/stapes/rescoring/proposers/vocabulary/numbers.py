"""Proposes competing hypotheses for numbers. These set review flags and never change a number."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise, zip_longest

from stapes.core import transcript
from stapes.core.transcript import CorrectionSource, ReviewFlag, ReviewReason, Word, normalize_word
from stapes.language import Language
from stapes.language.phonetics import load_rules
from stapes.rescoring.edit import Edit

HIGH_CONFIDENCE = 0.9  # the acoustic model's confidence in a word
MIN_WORD_GAP_SAMPLES = transcript.to_samples(0.3)
DELETED_WORD_LOG_RATIO = 2.5  # prior for a skipped word, since models are biased toward deletions


def propose_number_edits(words: Sequence[Word], language: Language) -> Iterator[Edit]:
    cardinals, source = language.cardinals, CorrectionSource.VOCABULARY
    for index, (word, next_word) in enumerate(zip_longest(words, words[1:])):
        text, span = normalize_word(word), range(index, index + 1)
        precedes_unit = next_word is not None and normalize_word(next_word) in language.units
        if any(map(str.isdigit, text)):
            continue  # a model that writes digits gives spelled-out numbers biased, low scores
        is_number = text in cardinals and text not in language.cues["article"]
        if word.confidence < HIGH_CONFIDENCE and (is_number or precedes_unit):  # "to grams"
            others = (number for number in cardinals if cardinals[number] != cardinals.get(text))
            yield from (Edit(span, number, source, 0) for number in others)
        can_continue = text in language.scales or cardinals.get(text, 0) >= 20
        if can_continue and next_word and next_word.start - word.end >= MIN_WORD_GAP_SAMPLES:
            for number in cardinals:  # "two hundred ... milligrams" may have been 250 mg
                yield Edit(span, f"{text} {number}", source, DELETED_WORD_LOG_RATIO)


def flag_number_homophones(words: Sequence[Word], language: Language) -> tuple[Word, ...]:
    """Returns `words` with a review flag on each homophone of a number that precedes a unit."""
    homophones, result = load_rules(language.code).number_homophones, list(words)
    for index, (text, next_text) in enumerate(pairwise(map(normalize_word, words))):
        if next_text in language.units and text in homophones:  # "sem microgramas" for 100 µg
            flag = ReviewFlag(ReviewReason.DOUBTFUL_NUMBER, (homophones[text],))
            result[index] = replace(words[index], review_flag=flag)
    return tuple(result)
