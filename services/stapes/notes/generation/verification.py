"""Verifies that a statement is supported by the passages that it cites."""

from collections.abc import Iterator
from typing import TypeAlias

from stapes.notes.generation.claims import STEM_LENGTH, Claims, MentionClaim, NumberClaim
from stapes.notes.parsing.rule_table import RuleTable
from stapes.v1.clinical_pb2 import HeldBack

Reason: TypeAlias = HeldBack.Reason.ValueType
MIN_COMMON_ZIPF = 3.0  # a rarer word, such as an unlisted drug, must occur in the cited text
MAX_NEW_WORD_RATIO = 0.4  # of a statement's content words


def get_rejection_reason(output: Claims, source: Claims, table: RuleTable) -> Reason | None:
    return next(_find_violations(output, source, table), None)


def match_mentions(claim: MentionClaim, source: Claims) -> list[MentionClaim]:
    """Returns the mentions in `source` that match `claim`: drugs by words, others by concept."""
    mention = claim.mention
    if mention.is_drug:
        matches = (c for c in source.mentions if c.words == claim.words)
        return [c for c in matches if c.mention.approximate >= mention.approximate]
    return [
        c
        for c in source.mentions
        if (mention.name and mention.name == c.mention.name)
        or (c.words <= claim.words <= source.content_words)
        or (claim.words <= c.words and not mention.negated)  # "no chest pain" is not "no pain"
    ]


def _find_violations(output: Claims, source: Claims, table: RuleTable) -> Iterator[Reason]:
    for claim in output.mentions:
        yield from _find_mention_violations(claim, source)
    if not all(_has_number(number, source) for number in output.numbers):
        yield HeldBack.REASON_NUMBER
    for side, part in output.sides:
        exact_sides = {s for s, cited_part in source.sides if cited_part == part}
        compatible_sides = {s for s, cited_part in source.sides if not (cited_part and part)}
        if side not in (exact_sides or compatible_sides):
            yield HeldBack.REASON_SIDE
    if output.has_negation and not source.has_negation:
        yield HeldBack.REASON_NEGATION
    for stem in output.non_mention_stems & source.negation_by_stem.keys():
        if not output.negation_by_stem[stem] <= source.negation_by_stem[stem]:
            yield HeldBack.REASON_NEGATION
    if not output.concepts <= source.concepts or _has_unsupported_wording(output, source, table):
        yield HeldBack.REASON_WORDING


def _find_mention_violations(claim: MentionClaim, source: Claims) -> Iterator[Reason]:
    mention, is_drug = claim.mention, claim.mention.is_drug
    sources = [c for c in match_mentions(claim, source) if c.mention.allergen == mention.allergen]
    if mention.type == "ADVERSE_REACTION":
        sources = [c for c in sources if c.mention.type == mention.type]
    if not sources:
        yield HeldBack.REASON_DRUG if is_drug else HeldBack.REASON_CONDITION
    sources = [c for c in sources if c.mention.negated == mention.negated]
    sources = [c for c in sources if c.mention.uncertain <= mention.uncertain]
    if not sources:
        yield HeldBack.REASON_NEGATION
    sources = [c for c in sources if c.mention.subject == mention.subject]
    if not sources:
        yield HeldBack.REASON_SUBJECT
    if is_drug:
        others = [c for c in source.mentions if c.mention.is_drug and c.words != claim.words]
        doses = {c.dose for c in sources if c.dose}
        is_misattributed = claim.dose in {c.dose for c in others}
        if claim.dose and (claim.dose not in doses if doses else is_misattributed):
            yield HeldBack.REASON_NUMBER
        if others and not any(claim.concepts <= c.concepts for c in sources):
            yield HeldBack.REASON_WORDING


def _has_number(number: NumberClaim, source: Claims) -> bool:
    """Returns whether `source` has the value, unit and left context of `number`."""
    matches = [n for n in source.numbers if n.value == number.value and number.unit in ("", n.unit)]
    cited_context = {word for n in source.numbers for word in n.left_context}
    anchor = next((word for word in number.left_context if word in cited_context), None)
    return any(anchor is None or anchor in n.left_context for n in matches)


def _has_unsupported_wording(output: Claims, source: Claims, table: RuleTable) -> bool:
    from wordfreq import zipf_frequency

    mention_words = {word for c in output.mentions if not c.mention.approximate for word in c.words}
    uncited_words = output.content_words - source.keys - mention_words
    for word in uncited_words:
        is_literal = not word.isalpha() or table.has_class(word, "LITERAL")
        if is_literal or zipf_frequency(word, table.language) < MIN_COMMON_ZIPF:
            return True
    new_count = sum(word[:STEM_LENGTH] not in source.negation_by_stem for word in uncited_words)
    return not output.content_words or new_count > MAX_NEW_WORD_RATIO * len(output.content_words)
