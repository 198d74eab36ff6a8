"""Classifies a document as clinical text, research text or a review of side effects."""

from collections.abc import Sequence
from enum import Enum, auto

from stapes.notes.entities.mention import Sentence
from stapes.notes.parsing.rule_table import RuleTable

WORDS_PER_CUE = 250  # a genre needs one cue for this many tokens


class Genre(Enum):
    CLINICAL = auto()  # a consultation or a note
    RESEARCH = auto()  # where calcium and glucose are chemicals, not lab values
    SIDE_EFFECTS = auto()  # a patient's review of a drug, where complaints are adverse reactions


def classify_genre(sentences: Sequence[Sentence], table: RuleTable) -> Genre:
    cues = table.cues

    def count_cues(cue_name: str) -> int:
        return sum(len(cues[cue_name].find_spans(sentence.tagged)) for sentence in sentences)

    if len({sentence.speaker for sentence in sentences}) > 1 and count_cues("question"):
        return Genre.CLINICAL
    threshold = sum(len(sentence.tokens) for sentence in sentences) / WORDS_PER_CUE
    research, clinical, personal = map(count_cues, ("research", "clinical", "personal"))
    if research > max(2 * clinical, personal, 2 * threshold):
        return Genre.RESEARCH
    if 4 * clinical > personal + count_cues("side_effects"):
        return Genre.CLINICAL
    report_count = sum(
        not cues["side_effects_denied"].has_match(s.tagged)
        and cues["side_effects"].has_match(s.tagged)
        for s in sentences
    )
    is_list = sum(len(sentence.mentions) for sentence in sentences) > 1
    has_denial = any(s.exclude_mentions(cues["denial"].find_spans(s.tagged)) for s in sentences)
    is_bare_list = is_list and not count_cues("statement") and not has_denial
    is_drug_context = is_bare_list or count_cues("drug_talk") > 1
    is_suggested = count_cues("typical_reaction") > threshold and is_drug_context
    if (personal or not count_cues("addressed")) and (report_count > threshold or is_suggested):
        return Genre.SIDE_EFFECTS
    return Genre.CLINICAL
