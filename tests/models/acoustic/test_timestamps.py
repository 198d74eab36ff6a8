import numpy as np
import pytest

from stapes.core.acoustic import Clip
from stapes.core.transcript import Word
from stapes.models.acoustic.timestamps import clamp_word_times


@pytest.mark.parametrize(
    ("spans", "expected"),
    [
        ([(0, 30), (50, 80)], [(0, 30), (50, 80)]),
        ([(20, 20), (20, 20), (20, 60)], [(20, 30), (30, 40), (40, 60)]),
        ([(0, 50), (30, 70)], [(0, 50), (50, 70)]),
        ([(60, 100), (100, 100), (100, 140)], [(60, 80), (80, 90), (90, 100)]),
    ],
)
def test_clamped_words_are_ordered_nonempty_and_inside_clip(spans, expected):
    words = clamp_word_times(
        [Word("a", *span) for span in spans], Clip(np.zeros(100), start=1000), 10
    )
    assert [(word.start - 1000, word.end - 1000) for word in words] == expected
