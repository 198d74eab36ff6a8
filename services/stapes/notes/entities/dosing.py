"""Annotates drug mentions with their dose, route and frequency, or as allergens."""

from stapes.notes.entities.assertion import find_list_items, find_scope
from stapes.notes.entities.mention import Mention, Sentence
from stapes.notes.parsing.rule_table import RuleTable

DOSING_ATTRIBUTES = ("dose", "route", "frequency")
MAX_GAP_TOKENS = 8  # from a drug, or its last attribute, to the next attribute


def annotate_dosing(sentence: Sentence, table: RuleTable) -> None:
    drugs = [mention for mention in sentence.mentions if mention.is_drug]
    if not drugs:
        return
    cues, tagged = table.cues, sentence.tagged
    for name in DOSING_ATTRIBUTES:
        for span in sentence.exclude_mentions(cues[name].find_spans(tagged)):
            if drug := _find_modified_drug(span, name, drugs, sentence, table):
                drug.dosing.setdefault(name, span)
    for drug in drugs:
        dose = cues["bare_dose"].match_at(tagged, drug.span.stop)
        if dose and "dose" not in drug.dosing:
            numbers = sentence.exclude_mentions(cues["number"].find_spans(tagged))
            if number := next((span for span in numbers if span.start in dose), None):
                drug.dosing["dose"] = number
        if cues["allergy_after"].match_at(tagged, drug.span.stop):
            for item in find_list_items(drug, sentence, table):
                item.allergen = item.is_drug
    for cue in cues["allergy"].find_spans(tagged):
        scope = find_scope(sentence, cue, table)
        for drug in drugs:
            drug.allergen |= drug.span.start in scope and "dose" not in drug.dosing


def annotate_dosing_in_context(sentence: Sentence, table: RuleTable) -> None:
    """Sets `allergen` and `answer_dosing` from the heading and the answer of `sentence`."""
    cues, answer = table.cues, sentence.answer
    if sentence.heading_topics == {"allergies"}:
        _annotate_allergens(sentence, table)
    if not answer:
        return
    if table.topics["allergies"].has_match(sentence.tagged):
        _annotate_allergens(answer, table)
    drugs = [m for m in (*sentence.mentions, *answer.mentions) if m.is_drug]
    if len(drugs) != 1 or drugs[0].dosing or drugs[0].negated:
        return
    if drugs[0] in sentence.mentions:
        matches = {name: cues[name].find_spans(answer.tagged) for name in DOSING_ATTRIBUTES}
        if len(matches["dose"]) == 1 and not cues["other_subject"].has_match(answer.tagged):
            drugs[0].answer_dosing = {name: spans[0] for name, spans in matches.items() if spans}


def _annotate_allergens(sentence: Sentence, table: RuleTable) -> None:
    for mention in sentence.mentions:
        is_taken = table.cues["taken"].match_before(sentence.tagged, mention.span.start, 4)
        mention.allergen |= mention.is_drug and not (mention.dosing or is_taken)


def _find_modified_drug(
    span: range, attribute: str, drugs: list[Mention], sentence: Sentence, table: RuleTable
) -> Mention | None:
    """Returns the mention in `drugs` that `attribute` at `span` modifies, or None."""
    cues, tagged = table.cues, sentence.tagged
    before = next((drug for drug in reversed(drugs) if drug.span.stop <= span.start), None)
    after = next((drug for drug in drugs if drug.span.start >= span.stop), None)
    if after:
        gap = range(span.stop, after.span.start)
        is_claimed = (
            before and attribute not in before.dosing and _get_stop_index(before) == span.start
        )
        if cues["dose_of"].match_at(tagged, span.stop) == gap or (not gap and not is_claimed):
            return after
    if before and span.start - _get_stop_index(before) <= MAX_GAP_TOKENS:
        start = min(_get_stop_index(before), span.start)
        # In "325 mg once, then 81 mg daily", "daily" does not belong to the first dose.
        separators = cues["other_subject"], cues["dose"]
        if not any(cue.has_match(tagged, start, span.start) for cue in separators):
            return before
    return None


def _get_stop_index(drug: Mention) -> int:
    return max(span.stop for span in (drug.span, *drug.dosing.values()))
