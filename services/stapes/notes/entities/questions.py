"""Pairs questions with answers, which determine the assertion of the queried mentions."""

from collections.abc import Sequence
from itertools import zip_longest

from stapes.notes.entities.assertion import is_ended_mention
from stapes.notes.entities.mention import Mention, Sentence
from stapes.notes.parsing.rule_table import RuleTable

LOOKAHEAD_SENTENCES = 6  # maximum distance from a question to its answer


def annotate_answers(sentences: Sequence[Sentence], table: RuleTable) -> None:
    for sentence, following in zip_longest(sentences, sentences[1:]):
        ends_turn = following is not None and following.speaker != sentence.speaker
        sentence.is_question = _is_question(sentence, ends_turn, table)
    for next_index, question in enumerate(sentences, 1):
        if question.is_question:
            following = sentences[next_index : next_index + LOOKAHEAD_SENTENCES]
            _resolve_question(question, following, table)


def _resolve_question(question: Sentence, window: Sequence[Sentence], table: RuleTable) -> None:
    answer = question.answer = _find_answer(question, window, table)
    ended = [m for m in question.mentions if m.negated and is_ended_mention(m, question, table)]
    for mention in ended:
        mention.negated = False
    question.answer_polarity = _get_answer_polarity(question, table)
    replies = [answer] if answer else []
    if answer and answer.speaker:
        same_turn = (s for s in window if s.turn_index == answer.turn_index)
        replies += [sentence for sentence in same_turn if sentence.start > answer.start]
    if question.answer_polarity:  # "No, but my sister has asthma" does not retract the "No"
        replies = [s for s in replies if not (s.is_question or has_other_person(s, table))]
    queried = [m for m in _find_queried_mentions(question, table) if m not in ended]
    for mention in queried:
        _apply_answer(mention, question, replies, len(queried) == 1)
    for mention in ended:  # "Is the fever gone?"
        mention.is_queried, mention.negated = True, question.answer_polarity == "yes"
        mention.uncertain = not question.answer_polarity


def has_other_person(sentence: Sentence, table: RuleTable) -> bool:
    return any(table.has_class(t.key, "RELATIVE", "CHILD", "OTHER") for t in sentence.tokens)


def get_lead_in_length(sentence: Sentence, table: RuleTable) -> int:
    """Returns the token count of the lead-in ("Um, well,") of `sentence`, or 0 if none."""
    lead_in = table.cues["lead_in"].match_at(sentence.tagged, 0)
    return lead_in.stop if lead_in else 0


def _is_question(sentence: Sentence, ends_turn: bool, table: RuleTable) -> bool:
    cues, tagged, last = table.cues, sentence.tagged, sentence.tokens[-1]
    if cues["question"].match_at(tagged, get_lead_in_length(sentence, table)):
        return last.key == "?" or bool(sentence.speaker) or last.is_word
    if ends_turn and last.is_word:  # without punctuation, "do you" may occur mid-sentence
        return any(len(span) > 1 for span in cues["question"].find_spans(tagged))
    return last.key == "?" and not cues["tag"].match_before(tagged, len(sentence.tokens), 4)


def _find_answer(
    question: Sentence, window: Sequence[Sentence], table: RuleTable
) -> Sentence | None:
    for sentence in window:
        is_other_speaker = sentence.speaker != question.speaker
        is_short_reply = len(sentence.tokens) <= 2 and _classify_reply(sentence, table)
        if get_lead_in_length(sentence, table) == len(sentence.tokens):
            continue
        if sentence.is_question:
            if is_other_speaker:
                return None
        elif is_other_speaker or not question.speaker or (is_short_reply and sentence is window[0]):
            return sentence
        elif len(sentence.tokens) > 8:
            return None  # the same speaker has continued with a statement
    return None


def _classify_reply(sentence: Sentence, table: RuleTable) -> str:
    start = get_lead_in_length(sentence, table)
    for reply in ("no", "agreed", "yes"):
        if table.cues[reply].match_at(sentence.tagged, start):
            # "No fever" negates only the fever, not the whole question.
            is_specific = any(m.negated and m.span.start <= start + 3 for m in sentence.mentions)
            is_bare = start + 1 >= len(sentence.tokens) or not sentence.tokens[start + 1].is_word
            return "" if reply == "no" and is_specific and not is_bare else reply
    return ""


def _get_answer_polarity(question: Sentence, table: RuleTable) -> str:
    """Returns the polarity of `question.answer`: "yes", "no", or "" if undetermined."""
    if not question.answer:
        return ""
    reply = _classify_reply(question.answer, table)
    is_negative = any(mention.negated for mention in question.mentions)
    if is_negative and reply in ("yes", "agreed"):
        return "yes" if table.cues["contradiction"].has_match(question.answer.tagged) else "no"
    return "yes" if reply == "agreed" else reply


def _find_queried_mentions(question: Sentence, table: RuleTable) -> list[Mention]:
    """Returns the mentions that `question` queries, excluding presupposed mentions."""
    cues, tagged = table.cues, question.tagged
    start = get_lead_in_length(question, table)
    starts = [span.start for span in cues["question"].find_spans(tagged)]
    if starts and starts[0] > start and cues["statement"].has_match(tagged, start, starts[0]):
        start = starts[0]  # a statement followed by a question in one sentence
    if cues["open_question"].match_at(tagged, start):
        closed = (i for i in starts if not cues["open_question"].match_at(tagged, i))
        start = next((i for i in closed if question.tokens[i - 1].key == ","), len(question.tokens))
    return [
        mention
        for mention in question.mentions
        if mention.span.start >= start
        and not cues["presupposed_after"].match_at(tagged, mention.span.stop)
        and (
            cues["queried_before"].match_before(tagged, mention.span.start, 3)
            or not cues["presupposed_before"].match_before(tagged, mention.span.start, 4)
        )
    ]


def _apply_answer(
    mention: Mention, question: Sentence, replies: list[Sentence], is_only_mention: bool
) -> None:
    mention.is_queried = True
    matches = [m for s in replies for m in s.mentions if _is_coreferent(mention, question, m, s)]
    if matches and not matches[0].uncertain:
        mention.negated, mention.uncertain = matches[0].negated, False
    elif question.answer_polarity == "no":
        mention.negated, mention.uncertain = True, False
    elif question.answer_polarity == "yes":  # ambiguous after "Fever or chills?"
        mention.negated, mention.uncertain = False, not is_only_mention
    else:
        mention.uncertain = not mention.negated


def _is_coreferent(
    antecedent: Mention, question: Sentence, anaphor: Mention, reply: Sentence
) -> bool:
    """Returns whether `anaphor` in `reply` refers to `antecedent` in `question`."""
    if antecedent.name and antecedent.name == anaphor.name:
        return True
    is_suffix = (
        reply.get_keys(anaphor.span) == question.get_keys(antecedent.span)[-len(anaphor.span) :]
    )
    return is_suffix and (anaphor.negated or len(anaphor.span) == len(antecedent.span))
