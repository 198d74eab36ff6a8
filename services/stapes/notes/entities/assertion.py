"""Annotates mentions as negated or uncertain."""

from collections.abc import Iterator

from stapes.notes.entities.mention import Mention, Sentence
from stapes.notes.parsing.rule_table import RuleTable

MAX_CUE_DISTANCE = 6  # maximum tokens from a cue, or the previous list item, to a mention


def annotate_assertions(sentence: Sentence, table: RuleTable, stop_at_comma: bool) -> None:
    """Sets `negated` and `uncertain` on the mentions of `sentence` that are in a cue's scope."""
    cues, tagged = table.cues, sentence.tagged
    pseudo_cues = {i for span in cues["pseudo_cue"].find_spans(tagged) for i in span}

    def find_cues(cue_name: str) -> list[range]:
        spans = sentence.exclude_mentions(cues[cue_name].find_spans(tagged))
        return [span for span in spans if pseudo_cues.isdisjoint(span)]

    uncertainty_cues = find_cues("uncertainty")
    uncertainty_indexes = {i for span in uncertainty_cues for i in span}
    for cue in uncertainty_cues:
        for mention in _select_mentions_in_scope(sentence, cue, table, stop_at_comma=False):
            mention.uncertain = True
    for cue in find_cues("denial"):
        is_double = cues["second_negation"].match_at(tagged, cue.start) and any(
            find_scope(sentence, first, table).stop > cue.start >= first.stop
            for first in cues["first_negation"].find_spans(tagged)
        )
        if uncertainty_indexes.isdisjoint(cue) and not is_double:
            for mention in _select_mentions_in_scope(sentence, cue, table, stop_at_comma):
                mention.negated = not mention.uncertain  # "if you have no fever"
    _apply_adjacent_cues(sentence, table, pseudo_cues)


def is_ended_mention(mention: Mention, sentence: Sentence, table: RuleTable) -> bool:
    """Returns whether `mention` is a discontinued drug or a resolved problem."""
    cues, tagged, span = table.cues, sentence.tagged, mention.span
    is_stopped = mention.is_drug and cues["not_taken"].match_before(tagged, span.start, 4)
    return bool(is_stopped or cues["denial_after"].match_at(tagged, span.stop))


def _apply_adjacent_cues(sentence: Sentence, table: RuleTable, pseudo_cues: set[int]) -> None:
    cues, tagged = table.cues, sentence.tagged
    for mention in reversed(sentence.mentions):
        start, stop = mention.span.start, mention.span.stop
        if mention.is_drug and cues["not_taken"].match_before(tagged, start, 4):
            is_double = cues["negation"].has_match(tagged, max(0, start - 5), start)
            mention.negated = not (is_double or mention.uncertain)
        if cues["uncertainty_after"].match_at(tagged, stop):
            mention.uncertain = True
        elif (cue := cues["denial_after"].match_at(tagged, stop)) and pseudo_cues.isdisjoint(cue):
            for item in find_list_items(mention, sentence, table):
                item.negated = not item.uncertain


def find_scope(sentence: Sentence, cue: range, table: RuleTable) -> range:
    """Returns the token indexes from the end of `cue` to a terminator or the sentence end."""
    mention_indexes, terminator = sentence.get_mention_indexes(), table.cues["stop"]
    for i in range(cue.stop, len(sentence.tokens)):
        if i in mention_indexes:
            continue
        if sentence.tokens[i].key in ";." or terminator.match_at(sentence.tagged, i):
            return range(cue.stop, i)
    return range(cue.stop, len(sentence.tokens))


def find_list_items(last_item: Mention, sentence: Sentence, table: RuleTable) -> Iterator[Mention]:
    """Yields `last_item`, then the earlier mentions of its conjoined list, last to first."""
    yield last_item
    is_list = False
    for mention in reversed([m for m in sentence.mentions if m.span.stop <= last_item.span.start]):
        start, gap = mention.span.start, range(mention.span.stop, last_item.span.start)
        is_list |= any(sentence.tokens[i].is_word for i in gap)
        if not is_list or table.cues["joiner"].match_at(sentence.tagged, gap.start) != gap:
            return
        if table.cues["statement"].has_match(sentence.tagged, max(0, start - 3), start):
            return  # "he has a cough and the fever is gone"
        yield (last_item := mention)


def _select_mentions_in_scope(
    sentence: Sentence, cue: range, table: RuleTable, stop_at_comma: bool
) -> Iterator[Mention]:
    cues, tagged = table.cues, sentence.tagged
    scope, previous = find_scope(sentence, cue, table), None
    for mention in (m for m in sentence.mentions if m.span.start in scope):
        gap = range(previous.span.stop if previous else cue.stop, mention.span.start)
        keys = sentence.get_keys(gap)
        if [*reversed(keys), ","].index(",") > MAX_CUE_DISTANCE:  # tokens since the last comma
            return
        is_joined = bool(gap) and cues["joiner"].has_match(tagged, gap.start, gap.stop)
        if is_joined and not cues["alternative"].has_match(tagged, gap.start, scope.stop):
            is_affirmed = cues["affirmed_after"].match_at(tagged, mention.span.stop)
            if is_affirmed or (stop_at_comma and "," in keys):  # unless "or" follows
                return
        elif previous and not is_joined and previous.is_drug != mention.is_drug:
            return  # "not taking ibuprofen for pain"
        yield (previous := mention)
