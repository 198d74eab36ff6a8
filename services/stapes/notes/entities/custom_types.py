"""Matches and counts the entity types that a request defines."""

from collections.abc import Iterable, Iterator, Sequence

from stapes.notes.entities.mention import Mention, Sentence
from stapes.notes.parsing.rule_table import RuleTable
from stapes.v1.clinical_pb2 import CustomType, Entity, TypeCount

MAX_ITEM_WORDS = 12


class CustomTypeMatcher:
    def __init__(self, types: Sequence[CustomType], table: RuleTable) -> None:
        self._table = table
        self._items: dict[str, dict[tuple[str, ...], str]] = {t.name: {} for t in types}
        for custom_type in types:
            for item in custom_type.items:
                names = [name.strip() for name in item.split("|") if name.strip()]
                for name in names:
                    keys = self._singularize_keys(token.key for token in table.tokenizer(name))
                    self._items[custom_type.name].setdefault(keys, names[0])
        lengths = (len(keys) for items in self._items.values() for keys in items)
        self._max_length = min(MAX_ITEM_WORDS, max(lengths, default=0))

    def find_mentions(self, sentence: Sentence, text: str) -> Iterator[Mention]:
        """Yields the longest non-overlapping mentions of each custom type in `sentence`."""
        if not self._items:
            return
        # The sentence's own keys may have been changed by spelling correction.
        words = (text[token.start : token.end] for token in sentence.tokens)
        keys = self._singularize_keys(map(self._table.tokenizer.get_phrase_key, words))
        for type, items in self._items.items():
            start = 0
            while start < len(keys):
                stops = range(min(len(keys), start + self._max_length), start, -1)
                if stop := next((stop for stop in stops if keys[start:stop] in items), 0):
                    yield Mention(range(start, stop), type, items[keys[start:stop]])
                start = stop or start + 1

    def count_entities(self, entities: Sequence[Entity]) -> Iterator[TypeCount]:
        for type in self._items:
            names = [entity.name for entity in entities if entity.type == type]
            items = list(dict.fromkeys(names))
            repeats = len(names) - len(items)
            yield TypeCount(type=type, distinct=len(items), repeats=repeats, items=items)

    def _singularize_keys(self, keys: Iterable[str]) -> tuple[str, ...]:
        """Returns `keys` after the rule table's plural-to-singular rewrites."""
        folded = []
        for key in keys:
            for pattern, replacement in self._table.plurals:
                key = pattern.sub(replacement, key)
            folded.append(key)
        return tuple(folded)
