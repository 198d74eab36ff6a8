import pytest

from stapes.core.transcript import Word, to_samples
from stapes.diarizer.phrases import split_phrases


def make_timed_words(text):
    """Returns the words of `text`, 0.3 s each. An underscore in `text` is a 0.3 s pause."""
    slots = enumerate(text.split())
    return [Word(w, to_samples(0.3 * i), to_samples(0.3 * i + 0.3)) for i, w in slots if w != "_"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", []),
        ("Any fever? No.", ["Any fever?", "No."]),
        ('Say "ah." Ah.', ['Say "ah."', "Ah."]),
        ("any fever _ no", ["any fever", "no"]),
        ("a b c d e f g h", ["a b c d", "e f g h"]),
        ("a b c, d e f g h", ["a b c,", "d e f g h"]),
    ],
)
def test_phrases_split_at_likely_turn_boundaries(text, expected):
    words = make_timed_words(text)
    assert [" ".join(words[i].text for i in span) for span in split_phrases(words)] == expected
