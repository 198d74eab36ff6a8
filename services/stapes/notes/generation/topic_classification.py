"""Assigns note topics to passages, and omits the passages that have no topic."""

from collections import Counter
from collections.abc import Iterator, Sequence

from stapes.notes.generation.passages import Passage
from stapes.notes.parsing.rule_table import RuleTable
from stapes.notes.parsing.turns import get_role
from stapes.v1.clinical_pb2 import Entity

HISTORY_TOPICS = ("complaint", "illness", "past", "medication", "allergies", "family", "social")
TOPICS = (*HISTORY_TOPICS, "examination", "assessment", "plan")
BACKGROUND_TOPICS = {"past", "allergies", "family", "social"}
CLINICIAN_CUES = {"phase_examination", "phase_assessment", "examination", "plan"}
COMPLAINT_WINDOW_PASSAGES = 6  # how far after a complaint "since Monday" still refers to it


def classify_passages(
    passages: Sequence[Passage], table: RuleTable
) -> Iterator[tuple[Passage, set[str]]]:
    all_cues = [_find_cues(passage, table) for passage in passages]
    clinicians = _find_clinicians(passages, all_cues, table)
    classifier = _TopicClassifier()
    for passage, cues in zip(passages, all_cues, strict=True):
        is_clinician = passage.sentences[0].speaker in clinicians
        topic = classifier.classify_passage(passage, cues, is_clinician)
        if topic and (passage.mentions or not passage.sentences[-1].is_question):
            topics = {topic, *_get_secondary_topics(passage, cues, topic)}
            yield _remove_small_talk(passage, table), topics


class _TopicClassifier:
    """Assigns a topic to each passage in transcript order, tracking the consultation phase."""

    def __init__(self) -> None:
        self._phase = ""  # history taking, then "examination" and "assessment"
        self._has_complaint = False
        self._last_answer = -1, ""  # the answer's turn index, and the question's topic
        self._complaint_distance = COMPLAINT_WINDOW_PASSAGES

    def classify_passage(self, passage: Passage, cues: set[str], is_clinician: bool) -> str:
        first, last = passage.sentences[0], passage.sentences[-1]
        if first.is_heading:
            return ""
        if len(first.heading_topics) == 1:
            return min(first.heading_topics)
        starts_assessment = is_clinician and "phase_assessment" in cues
        if starts_assessment or first.heading_topics & {"assessment", "plan"}:
            self._phase = "assessment"
        elif is_clinician and "phase_examination" in cues:
            self._phase = self._phase or "examination"
        topic = _classify_clinician_passage(passage, cues, self._phase) if is_clinician else ""
        if not (topic or self._has_complaint or self._phase) and _is_complaint(passage, cues):
            topic, self._has_complaint = "complaint", True
        topic = topic or _infer_history_topic(passage, cues)
        topic = topic or self._infer_topic_from_context(passage, cues)
        if first is not last:
            self._last_answer = last.turn_index, topic
        has_symptom = any(m.type == "SYMPTOM" and not m.negated for m in passage.mentions)
        is_complaint = has_symptom or topic == "complaint"
        self._complaint_distance = 0 if is_complaint else self._complaint_distance + 1
        return topic

    def _infer_topic_from_context(self, passage: Passage, cues: set[str]) -> str:
        first, (turn_index, topic) = passage.sentences[0], self._last_answer
        if "small_talk" in cues:
            return ""
        continues_answer = first.turn_index == turn_index and len(first.tokens) > 4
        if continues_answer and topic in BACKGROUND_TOPICS:
            return topic
        if "bodily" in cues and len(passage.sentences) > 1:
            return "illness"
        is_echo = len(passage.sentences) == 1 and len(first.tokens) < 4
        is_recent = self._complaint_distance < COMPLAINT_WINDOW_PASSAGES
        return "illness" if "illness" in cues and is_recent and not is_echo else ""


def _find_cues(passage: Passage, table: RuleTable) -> set[str]:
    tagged = [sentence.tagged for sentence in passage.sentences]
    return {name for name, cue in table.topics.items() if any(map(cue.has_match, tagged))}


def _find_clinicians(
    passages: Sequence[Passage], all_cues: Sequence[set[str]], table: RuleTable
) -> set[str]:
    """Returns the speakers with a clinician role, or the speaker with the highest cue score."""
    scores: Counter[str] = Counter()
    for passage, cues in zip(passages, all_cues, strict=True):
        first = passage.sentences[0]
        scores[first.speaker] += first.is_question + 2 * len(cues & CLINICIAN_CUES)
    roles = {speaker: get_role(speaker, table) for speaker in scores}
    labelled = {speaker for speaker, role in roles.items() if role == "clinician"}
    for speaker, top_score in scores.most_common(1):
        is_swapped = top_score > 10 + 2 * sum(scores[other] for other in labelled)
        if is_swapped or not (labelled or roles[speaker]):
            return {speaker}
    return labelled


def _classify_clinician_passage(passage: Passage, cues: set[str], phase: str) -> str:
    mentions, is_question = passage.mentions, passage.sentences[0].is_question
    has_problem = any(not m.is_drug and m.subject == Entity.SUBJECT_PATIENT for m in mentions)
    if cues & {"phase_examination", "phase_assessment", "small_talk"} and not mentions:
        is_observed = cues & {"examination", "observed"} and "plan" not in cues
        return "examination" if is_observed and phase == "examination" else ""
    is_directive = not (is_question or "phase_examination" in cues)
    if "plan" in cues and (phase == "assessment" or is_directive):
        return "plan"
    if phase == "assessment" and not is_question and (mentions or "assessment" in cues):
        has_assessment_cue = bool(cues & {"assessment", "phase_assessment"})
        is_warning = all(m.uncertain for m in mentions) and not has_assessment_cue
        return "plan" if is_warning or any(m.is_drug for m in mentions) else "assessment"
    if "examination" in cues and not is_question:
        return "examination"
    if "assessment" in cues and has_problem and not is_question:
        return "assessment"
    is_history = bool(cues & {"social", "allergies", "family"})
    is_finding = has_problem or "observed" in cues
    return "examination" if phase == "examination" and is_finding and not is_history else ""


def _is_complaint(passage: Passage, cues: set[str]) -> bool:
    problems = (m for m in passage.mentions if not (m.is_drug or m.negated or m.uncertain))
    has_problem = any(mention.subject == Entity.SUBJECT_PATIENT for mention in problems)
    has_long_answer = len(passage.sentences) > 1 and len(passage.sentences[-1].tokens) > 5
    answers_opening = "opening" in cues and has_long_answer
    return "complaint" in cues or answers_opening or (has_problem and not cues & BACKGROUND_TOPICS)


def _infer_history_topic(passage: Passage, cues: set[str]) -> str:
    mentions = passage.mentions
    if "allergies" in cues or any(mention.allergen for mention in mentions):
        return "allergies"
    if "family" in cues or any(m.subject == Entity.SUBJECT_RELATIVE for m in mentions):
        return "family"
    types = {mention.type for mention in mentions}
    if "social" in cues and types <= {"DRUG"}:
        return "social"
    if "past" in cues and "SYMPTOM" not in types:
        return "past"
    if "DRUG" in types or ("medication" in cues and not types):
        return "medication"
    if "examination" in cues and types <= {"FINDING"} and len(passage.sentences) == 1:
        return "examination"
    return "illness" if types else ""


def _get_secondary_topics(passage: Passage, cues: set[str], topic: str) -> Iterator[str]:
    """Yields the topics other than `topic` to which the content of `passage` also belongs."""
    has_medication = any(m.is_drug and not m.allergen for m in passage.mentions)
    problem_types = {mention.type for mention in passage.mentions} - {"DRUG"}
    if topic in ("complaint", "illness", "past") and has_medication:
        yield "medication"
    if topic == "plan" and "phase_assessment" in cues and problem_types:
        yield "assessment"
    if topic in ("complaint", "medication") and "past" in cues:
        yield "past"
    if topic == "medication" and problem_types - {"DISEASE"}:
        yield "illness"
    if any(mention.allergen for mention in passage.mentions):
        yield "allergies"
    if any(mention.subject == Entity.SUBJECT_RELATIVE for mention in passage.mentions):
        yield "family"
    if topic in HISTORY_TOPICS and "social" in cues:
        yield "social"


def _remove_small_talk(passage: Passage, table: RuleTable) -> Passage:
    """Returns `passage` without its small-talk questions, such as "How are you?"."""
    *questions, answer = passage.sentences
    cues = table.topics["small_talk"], table.topics["opening"]
    relevant = [q for q in questions if q.mentions or not any(c.has_match(q.tagged) for c in cues)]
    return passage if relevant == questions else Passage((*relevant, answer))
