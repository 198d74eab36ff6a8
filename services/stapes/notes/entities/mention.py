"""Defines `Sentence` and `Mention`, which the annotation passes update in place."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from stapes.notes.parsing.patterns import TaggedText
from stapes.notes.parsing.tokens import Token
from stapes.v1.clinical_pb2 import Entity

PROBLEM_TYPES = ("DISEASE", "SYMPTOM", "FINDING", "ADVERSE_REACTION")


@dataclass(slots=True)
class Mention:
    span: range  # token indexes in the sentence
    type: str
    name: str = ""
    approximate: bool = False
    negated: bool = False
    uncertain: bool = False
    is_queried: bool = False  # it is the subject of a question
    subject: Entity.Subject.ValueType = Entity.SUBJECT_PATIENT
    allergen: bool = False
    dosing: dict[str, range] = field(default_factory=dict)  # dose, route, frequency
    answer_dosing: dict[str, range] = field(default_factory=dict)  # token indexes in the answer

    @property
    def is_drug(self) -> bool:
        return self.type == "DRUG"


@dataclass(slots=True, eq=False)
class Sentence:
    tokens: list[Token]
    speaker: str
    turn_index: int
    tagged: TaggedText
    mentions: list[Mention] = field(default_factory=list)
    heading_topics: frozenset[str] = frozenset()
    is_heading: bool = False
    is_question: bool = False
    answer: "Sentence | None" = None
    answer_polarity: str = ""  # "yes", "no", or "" if the answer is neither

    @property
    def start(self) -> int:
        return self.tokens[0].start

    @property
    def end(self) -> int:
        return self.tokens[-1].end

    def get_keys(self, span: Iterable[int]) -> list[str]:
        return [self.tokens[i].key for i in span]

    def get_offsets(self, span: range) -> tuple[int, int]:
        return self.tokens[span[0]].start, self.tokens[span[-1]].end

    def get_mention_indexes(self) -> set[int]:
        return {i for mention in self.mentions for i in mention.span}

    def exclude_mentions(self, spans: Iterable[range]) -> list[range]:
        """Returns the `spans` that do not start inside a mention."""
        mention_indexes = self.get_mention_indexes()
        return [span for span in spans if span.start not in mention_indexes]
