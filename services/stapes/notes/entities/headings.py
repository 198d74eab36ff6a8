"""Annotates each sentence of a note with the topics of the preceding heading."""

from collections.abc import Sequence

from stapes.notes.entities.mention import Sentence
from stapes.notes.entities.questions import has_other_person
from stapes.notes.parsing.rule_table import RuleTable

MAX_HEADING_WORDS = 5


def annotate_headings(sentences: Sequence[Sentence], text: str, table: RuleTable) -> None:
    if len({sentence.speaker for sentence in sentences}) > 1:
        return
    current: frozenset[str] = frozenset()
    for sentence in sentences:
        keys = [token.key for token in sentence.tokens[: MAX_HEADING_WORDS + 1]]
        tagged, mentions = sentence.tagged, sentence.mentions
        is_short = len(keys) <= MAX_HEADING_WORDS
        is_standalone = is_short and text[sentence.start : sentence.end].isupper()
        length = keys.index(":") if ":" in keys else len(keys) * is_standalone
        topics = {name for name, cue in table.headings.items() if cue.has_match(tagged, 0, length)}
        if topics:
            current = frozenset(topics)
            sentence.is_heading = length + 1 >= len(sentence.tokens)
            sentence.mentions = [m for m in mentions if m.span.start >= length or m.negated]
        elif current <= {"family", "allergies"} and not has_other_person(sentence, table):
            # These two headings change a mention's meaning, so they extend only over list items.
            is_item = not length and not table.cues["statement"].has_match(tagged)
            current = current if is_item and is_short else frozenset()
        sentence.heading_topics = current
