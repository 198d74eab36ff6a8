"""Resolves a built-in or custom note template to sections and their topics."""

from dataclasses import dataclass

from stapes.notes.generation.topic_classification import HISTORY_TOPICS, TOPICS
from stapes.notes.parsing.patterns import TaggedText
from stapes.notes.parsing.rule_table import RuleTable
from stapes.v1.clinical_pb2 import NoteConfig, Template

LOINC_CODES = {
    "complaint": "10154-3", "illness": "10164-2", "past": "11348-0", "medication": "10160-0",
    "allergies": "48765-2", "family": "10157-6", "social": "29762-2", "examination": "29545-1",
    "assessment": "51848-0", "plan": "18776-5", "subjective": "61150-9", "objective": "61149-1",
}  # fmt: skip
BUILTIN_TEMPLATES: dict[str, dict[str, tuple[str, ...]]] = {
    "soap": {
        "subjective": HISTORY_TOPICS,
        "objective": ("examination",),
        "assessment": ("assessment",),
        "plan": ("plan",),
    },
    "anamnesis": {topic: (topic,) for topic in TOPICS},
}


@dataclass(frozen=True, slots=True)
class Section:
    title: str
    description: str
    topics: frozenset[str]
    loinc: str = ""
    keywords: frozenset[str] = frozenset()  # used if the section matches no known topic


def resolve_template(config: NoteConfig, table: RuleTable) -> tuple[str, list[Section]]:
    if config.HasField("custom_template"):
        template = config.custom_template
        sections = [_build_section(section, table) for section in template.sections]
        return template.title or table.labels["note"], sections
    name = config.template_name or "soap"
    sections = []
    for key, topics in BUILTIN_TEMPLATES[name].items():
        label, description = table.labels[key], ", ".join(table.labels[t] for t in topics)
        sections.append(Section(label, description, frozenset(topics), LOINC_CODES[key]))
    return table.labels[name], sections


def _build_section(section: Template.Section, table: RuleTable) -> Section:
    topics = _find_topics(section.title, table) or _find_topics(section.description, table)
    if topics:
        return Section(section.title, section.description, topics)
    keys = (token.key for token in table.tokenizer(f"{section.title} {section.description}"))
    keywords = (k for k in keys if len(k) > 2 and not table.has_class(k, "FUNCTION", "REPORTING"))
    return Section(section.title, section.description, topics, keywords=frozenset(keywords))


def _find_topics(heading: str, table: RuleTable) -> frozenset[str]:
    keys = [token.key for token in table.tokenizer(heading)]
    tagged = TaggedText(keys, [table.tags_by_key.get(key, "") for key in keys])
    return frozenset(topic for topic, cue in table.headings.items() if cue.has_match(tagged))
