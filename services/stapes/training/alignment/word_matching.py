"""Matches recognized words to the slots of a written text, preserving the order of both sequences.

Trigrams that occur in both are anchors. Only the gaps between anchors are aligned word by word, so
the time is linear in the word count, and the middle of a gap over `MAX_GAP_WORDS` is skipped.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from rapidfuzz.distance import Indel

from stapes.core.transcript import Word
from stapes.language.spoken_form.slots import Slot, SlotType

MAX_ANCHOR_CANDIDATES = 4  # occurrences of a trigram to try on each side of its expected index
MAX_GAP_WORDS = 200  # on a gap's shorter side; only the ends of a longer gap are aligned


@dataclass(frozen=True, slots=True)
class WordMatch:
    word_range: range  # indexes of recognized words
    is_exact: bool  # whether they equal one of the slot's spoken forms


def normalize_token(word: Word) -> str:
    return re.sub(r"[^\w']", "", word.text.lower())


def match_words(
    words: Sequence[str], slots: Sequence[Slot], stop_words: set[str]
) -> dict[int, WordMatch]:
    """Returns the matches of `words` to `slots` by slot index. Anchors exclude `stop_words`."""
    anchors = [(-1, -1), *_find_anchors(words, slots, stop_words), (len(words), len(slots))]
    matches = {slot: WordMatch(range(word, word + 1), True) for word, slot in anchors[1:-1]}
    for (word, slot), (next_word, next_slot) in pairwise(anchors):
        word_range, slot_range = range(word + 1, next_word), range(slot + 1, next_slot)
        is_long = min(len(word_range), len(slot_range)) > MAX_GAP_WORDS
        ends = slice(MAX_GAP_WORDS // 4), slice(-MAX_GAP_WORDS // 4, None)
        for part in ends if is_long else [slice(None)]:
            matches.update(_align_gap(words, slots, word_range[part], slot_range[part]))
    return matches


def _find_anchors(
    words: Sequence[str], slots: Sequence[Slot], stop_words: set[str]
) -> list[tuple[int, int]]:
    """Returns the longest chain of (word index, slot index) pairs with both indexes ascending."""
    forms = (slot.spoken_forms if slot.type is SlotType.WORD else () for slot in slots)
    written = {index: form[0] for index, form in enumerate(forms) if form}
    trigram_slots = defaultdict(list)
    for trigram, slot in _generate_trigrams(written.items(), stop_words):
        trigram_slots[trigram].append(slot)
    links: list[tuple[int, int, int]] = []  # word, slot, previous link
    last_slots: list[int] = []  # for each chain length, the lowest final slot
    last_links: dict[int, int] = {}
    for trigram, word in _generate_trigrams(enumerate(words), stop_words):
        center = bisect_left(trigram_slots[trigram], word * len(slots) // len(words))
        start, stop = max(0, center - MAX_ANCHOR_CANDIDATES), center + MAX_ANCHOR_CANDIDATES
        for slot in reversed(trigram_slots[trigram][start:stop]):
            length = bisect_left(last_slots, slot)
            if last_slots[length : length + 1] != [slot]:
                last_slots[length : length + 1] = [slot]
                last_links[length] = len(links)
                links.append((word, slot, last_links.get(length - 1, -1)))
    chain, link = [], last_links.get(len(last_slots) - 1, -1)
    while link >= 0:
        word, slot, link = links[link]
        chain.append((word, slot))
    # An isolated trigram, such as "there is no", may belong to another sentence.
    anchored = {word for word, _ in chain}
    return [link for link in reversed(chain) if {link[0] - 1, link[0] + 1} & anchored]


def _generate_trigrams(
    words: Iterable[tuple[int, str]], stop_words: set[str]
) -> Iterator[tuple[tuple[str, ...], int]]:
    """Yields (trigram, index of its middle word) from `words`, after removing `stop_words`."""
    included = {index: text for index, text in words if text not in stop_words}
    indexes, texts = list(included), list(included.values())
    return ((tuple(texts[i - 1 : i + 2]), indexes[i]) for i in range(1, len(indexes) - 1))


def _align_gap(
    words: Sequence[str], slots: Sequence[Slot], word_range: range, slot_range: range
) -> Iterator[tuple[int, WordMatch]]:
    """Yields (slot index, match) pairs that align `word_range` with `slot_range`, last first."""
    if not word_range:
        return
    # By slot count and word count: the best score, the words consumed, and whether they are exact.
    table = [[(0.0, 0, False)] * (len(word_range) + 1)]
    for slot in (slots[index] for index in slot_range):
        previous_row, row = table[-1], [(0.0, 0, False)]
        lengths = {form.count(" ") + 1 for form in slot.spoken_forms}
        for count, word in enumerate(word_range, start=1):
            options = [(previous_row[count][0], 0, False), (row[-1][0], -1, False)]
            for length in (n for n in lengths if n <= count):
                if (text := " ".join(words[word + 1 - length : word + 1])) in slot.spoken_forms:
                    options.append((previous_row[count - length][0] + len(text) + 2, length, True))
            if slot.type is SlotType.WORD and slot.spoken_forms:
                similarity = Indel.similarity(words[word], slot.spoken_forms[0]) / 4
                options.append((previous_row[count - 1][0] + similarity, 1, False))
            row.append(max(options, key=lambda option: option[0]))
        table.append(row)
    slot_count, count = len(slot_range), len(word_range)
    while slot_count and count:
        _, length, is_exact = table[slot_count][count]
        if length > 0:
            match = WordMatch(word_range[count - length : count], is_exact)
            yield slot_range[slot_count - 1], match
        slot_count, count = slot_count - (length >= 0), count - abs(length)
