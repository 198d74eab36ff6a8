"""Retypes problem mentions as adverse reactions where the text attributes them to a drug."""

from itertools import pairwise

from stapes.notes.entities.mention import Mention, Sentence
from stapes.notes.parsing.rule_table import RuleTable

REACTION_TYPE = "ADVERSE_REACTION"
MAX_ITEM_WORDS = 5  # maximum length of an item in a list of side effects


def annotate_reactions(sentence: Sentence, table: RuleTable) -> None:
    cues, tagged = table.cues, sentence.tagged
    causes = [span.stop for span in cues["cause"].find_spans(tagged)]
    problems = [mention for mention in sentence.mentions if not mention.is_drug]
    for mention in problems:
        span = mention.span
        lead_in = cues["lead_to_reaction"].match_before(tagged, span.start, 5) or span
        follows_cause = any(lead_in.start <= stop <= span.start for stop in causes)
        if follows_cause or cues["cause_after"].match_at(tagged, span.stop):
            mention.type = REACTION_TYPE
    pairs = list(pairwise(problems))
    for first, second in (*pairs, *reversed(pairs)):  # propagates along a list in both directions
        gap = range(first.span.stop, second.span.start)
        has_reaction = REACTION_TYPE in (first.type, second.type)
        if has_reaction and gap and cues["joiner"].match_at(tagged, gap.start) == gap:
            first.type = second.type = REACTION_TYPE


def annotate_reactions_in_context(sentence: Sentence, table: RuleTable) -> None:
    """Sets `REACTION_TYPE` on problems that answer a reaction question or follow an allergen."""
    reactions = []
    if sentence.answer and table.cues["asks_for_reactions"].has_match(sentence.tagged):
        reactions = [m for m in sentence.mentions if m.is_queried] + sentence.answer.mentions
    for first, second in pairwise(sentence.mentions):
        stop = first.span.stop
        follows_allergen = first.allergen and not first.negated and second.span.start - stop <= 4
        if follows_allergen and table.cues["reaction_to_allergen"].match_at(sentence.tagged, stop):
            reactions.append(second)
    for mention in reactions:
        if not mention.is_drug:
            mention.type = REACTION_TYPE


def annotate_side_effects(sentence: Sentence, table: RuleTable) -> None:
    """Sets `REACTION_TYPE` on the problems in `sentence` that are not a drug's indication."""
    cues, tagged = table.cues, sentence.tagged
    is_list = _annotate_list_items(sentence, table)
    previous_stop = 0
    for mention in sentence.mentions:
        span = mention.span
        cue_before = cues["indication"].match_before(tagged, span.start)
        cue_after = cues["indication_after"].match_at(tagged, span.stop)
        if not (mention.is_drug or cue_before or cue_after):
            max_tokens = min(5, span.start - previous_stop)
            degree = cues["degree"].match_before(tagged, span.start, max_tokens)
            is_usual_indication = cues["usual_indication"].has_match(tagged, span.start, span.stop)
            if is_list or degree or not is_usual_indication:
                mention.type = REACTION_TYPE
                mention.span = range(degree.start if degree else span.start, span.stop)
        previous_stop = span.stop


def _annotate_list_items(sentence: Sentence, table: RuleTable) -> bool:
    """Adds the list items of `sentence` as mentions; returns whether the items are symptoms."""
    cues, tagged = table.cues, sentence.tagged
    separators = sentence.exclude_mentions(cues["separator"].find_spans(tagged))
    bounds = pairwise([range(0), *separators, range(len(sentence.tokens), 0)])
    items = [item for before, after in bounds if (item := range(before.stop, after.start))]
    clauses = sentence.exclude_mentions(cues["clause"].find_spans(tagged))
    short_items = {
        item: [m for m in sentence.mentions if m.span.start in item]
        for item in items
        if len(item) <= MAX_ITEM_WORDS and not any(span.start in item for span in clauses)
    }
    problem_count = sum(any(not m.is_drug for m in mentions) for mentions in short_items.values())
    if not problem_count or 2 * len(short_items) <= len(items):
        return False
    for item, mentions in short_items.items():
        if len(mentions) == 1:
            [mention] = mentions
            is_indication = cues["indication"].match_before(tagged, mention.span.start)
            is_complaint = not (mention.is_drug or mention.negated or is_indication)
            if is_complaint and mention.span.stop <= item.stop:
                mention.span = item
        is_free = not mentions and item.start not in sentence.get_mention_indexes()
        if is_free and problem_count > 1 and len(item) < MAX_ITEM_WORDS:
            sentence.mentions.append(Mention(item, "SYMPTOM"))
    sentence.mentions.sort(key=lambda mention: mention.span.start)
    return problem_count > 1 or len(items) == 1
