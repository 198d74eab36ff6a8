"""Groups sentences into citable passages: one sentence, or questions with their answer."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from stapes.notes.entities.mention import Mention, Sentence
from stapes.notes.parsing.document import Document
from stapes.v1.clinical_pb2 import Citation

_SIGNS = ("-", "−", "~", "≤", "≥")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufffe\uffff]")


@dataclass(frozen=True, slots=True, eq=False)
class Passage:
    sentences: tuple[Sentence, ...]

    @property
    def mentions(self) -> list[Mention]:
        return [mention for sentence in self.sentences for mention in sentence.mentions]

    def get_text(self, document: Document) -> str:
        """Returns the text without disfluencies, with a dash at each change of speaker."""
        parts, speaker = [], self.sentences[0].speaker
        for sentence in self.sentences:
            parts += ["—"] if sentence.speaker != speaker else []
            parts.append(_normalize_sentence(sentence, document))
            speaker = sentence.speaker
        return " ".join(parts)


def build_passages(sentences: Sequence[Sentence]) -> Iterator[Passage]:
    questions: dict[Sentence, list[Sentence]] = {}
    for sentence in sentences:
        if sentence.answer:
            questions.setdefault(sentence.answer, []).append(sentence)
        else:
            yield Passage((*questions.pop(sentence, ()), sentence))


def build_citations(passages: Sequence[Passage], document: Document) -> list[Citation]:
    citations: list[Citation] = []
    sentences = (sentence for passage in passages for sentence in passage.sentences)
    for sentence in sorted(sentences, key=lambda sentence: sentence.start):
        for citation in document.get_citations(sentence.start, sentence.end, sentence.speaker):
            if not citations or citations[-1].segment_id != citation.segment_id:
                citations.append(citation)
            elif citation.HasField("end"):
                citations[-1].end.CopyFrom(citation.end)
    return citations


def sanitize_line(text: str) -> str:
    return " ".join(_CONTROL.sub(" ", text).split())


def _normalize_sentence(sentence: Sentence, document: Document) -> str:
    """Returns the text of `sentence` without fillers, repeated words or a lead-in phrase."""
    table, tokens = document.table, sentence.tokens
    lead_in = table.cues["padding"].match_at(sentence.tagged, 0)
    first = lead_in.stop if lead_in and lead_in.stop < len(tokens) else 0
    parts, offset = [], tokens[first].start
    offset -= document.text[offset - 1 : offset] in _SIGNS  # keeps the sign of a leading number
    repetitions = [
        range(i, i + 1)
        for i, (token, following) in enumerate(pairwise(tokens))
        if token.key == following.key and table.has_class(token.key, "STAMMERED")
    ]
    for span in sorted([*table.cues["filler"].find_spans(sentence.tagged), *repetitions], key=min):
        # A filler after a number is kept, since it may be all that separates two numbers.
        follows_number = table.class_tags["NUM"] in sentence.tagged.token_tags[span.start - 1]
        if span.start > first and not follows_number:
            parts.append(document.text[offset : tokens[span.start].start])
            offset = tokens[span[-1]].end
    text = sanitize_line("".join([*parts, document.text[offset : sentence.end]]))
    text = re.sub(r" (?=[,.?!;:](?:\s|$)|n['’]t\b)", "", text)
    if text[1:2] != text[1:2].upper() or text[1:2] in " '":
        text = text[:1].upper() + text[1:]
    return f"{text}?" if sentence.is_question and tokens[-1].is_word else text
