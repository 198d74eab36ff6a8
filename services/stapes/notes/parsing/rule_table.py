"""Loads a language's rule table, whose format language/data/en/notes.toml documents."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

from stapes.errors import InvalidInputError
from stapes.language.data_files import list_tags, read_table
from stapes.notes.parsing.patterns import TokenPattern
from stapes.notes.parsing.tokens import Tokenizer

PRIVATE_USE_START = 0xE000
PUNCTUATION_CLASSES = {
    "COMMA": ",", "COLON": ":", "SLASH": "/", "DOT": ".", "OPEN": "( [", "CLOSE": ") ]",
    "PERCENT": "%", "PLUS": "+", "MARK": ". , ; : ? ! ( ) [ ]",
}  # fmt: skip
# Classes assigned in code: digits, anatomy, out-of-vocabulary words, and the tokens of mentions.
BUILTIN_CLASSES = ("NUM", "SITE", "UNKNOWN", "DRUG", "PROBLEM")


@dataclass(frozen=True)
class RuleTable:
    language: str
    tokenizer: Tokenizer
    class_tags: Mapping[str, str]  # class name to its private-use tag character
    tags_by_key: Mapping[str, str]  # token key to the tags of its classes
    terms: Mapping[str, list[str]]  # by term type
    suffixes: Mapping[str, re.Pattern[str]]  # by term type
    plurals: list[tuple[re.Pattern[str], str]]
    drug_spellings: list[tuple[re.Pattern[str], str]]
    grammar: list[tuple[str, TokenPattern]]  # (mention type, pattern)
    cues: Mapping[str, TokenPattern]
    topics: Mapping[str, TokenPattern]
    headings: Mapping[str, TokenPattern]
    concepts: Mapping[str, TokenPattern]
    roles: Mapping[str, re.Pattern[str]]
    labels: Mapping[str, str]

    def has_class(self, key: str, *class_names: str) -> bool:
        tags = self.tags_by_key.get(key)
        return tags is not None and any(self.class_tags.get(c, " ") in tags for c in class_names)


def load_rule_table(language_tag: str) -> RuleTable:
    language = language_tag.strip().lower().replace("_", "-").partition("-")[0] or "en"
    language = "nb" if language == "no" else language
    supported = list_tags("notes")
    if language not in supported:
        raise InvalidInputError(f"language must be one of {', '.join(supported)}")
    return _build_rule_table(language)


@cache
def _build_rule_table(language: str) -> RuleTable:
    table = read_table(language, "notes")
    if language in list_tags("notes_terms"):
        table |= read_table(language, "notes_terms")
    tokenizer = Tokenizer(**table["tokens"])
    names = dict.fromkeys([*PUNCTUATION_CLASSES, *BUILTIN_CLASSES, *table["classes"]])
    class_tags = {name: chr(PRIVATE_USE_START + i) for i, name in enumerate(names)}
    tags_by_key: dict[str, str] = defaultdict(str)
    for name, words in (PUNCTUATION_CLASSES | table["classes"]).items():
        for word in words.split():
            tags_by_key[tokenizer.get_key(word)] += class_tags[name]

    def build_pattern(*alternatives: str) -> TokenPattern:
        return TokenPattern(alternatives, class_tags, tokenizer.get_key)

    def build_patterns(section: str) -> dict[str, TokenPattern]:
        return {name: build_pattern(*_split_items(text)) for name, text in table[section].items()}

    rules = [(type, item) for type, text in table["grammar"].items() for item in _split_items(text)]
    return RuleTable(
        language,
        tokenizer,
        class_tags,
        dict(tags_by_key),
        terms={type: _split_items(text) for type, text in table["terms"].items()},
        suffixes={type: re.compile(text, re.VERBOSE) for type, text in table["suffixes"].items()},
        plurals=[(re.compile(old), new) for old, new in table["rewrites"]["plurals"]],
        drug_spellings=[(re.compile(old), new) for old, new in table["rewrites"]["drugs"]],
        grammar=[(type, build_pattern(rule)) for type, rule in rules],
        cues=defaultdict(build_pattern, build_patterns("cues")),  # a missing cue never matches
        topics=build_patterns("topics"),
        headings=build_patterns("headings"),
        concepts=build_patterns("concepts"),
        roles={role: re.compile(text, re.IGNORECASE) for role, text in table["roles"].items()},
        labels=table["labels"],
    )


def _split_items(text: str) -> list[str]:
    return [item.strip() for item in re.split(r", |,?\n", text) if item.strip()]
