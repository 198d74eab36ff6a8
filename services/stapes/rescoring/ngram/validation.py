"""Checks the invariants that scoring assumes, which an untrusted model file may violate."""

import re

import numpy as np

from stapes.models.routing import FORMATTED_LANGUAGES
from stapes.rescoring.ngram.model import NgramModel

MAX_WORDS = 2_000_000
MAX_WEIGHT = 10
WORD_PATTERN = re.compile(r"\S{1,100}")
TABLE_DTYPES = ["int64", "float32", "float32"]


def is_valid_model(model: NgramModel) -> bool:
    if model.language not in FORMATTED_LANGUAGES or not 0 <= model.weight <= MAX_WEIGHT:
        return False
    if model.counts.dtype != np.int64 or len(model.counts) != len(model.words):
        return False
    if not model.tables or not all(map(WORD_PATTERN.fullmatch, model.words)):
        return False
    context_count = 1
    for table in model.tables:
        keys, shares, leftovers = table.keys, table.shares, table.leftovers
        if not (
            [array.dtype.name for array in (keys, shares, leftovers)] == TABLE_DTYPES
            and (len(shares), len(leftovers)) == (len(keys), context_count)
            and ((keys >= 0) & (keys < context_count * len(model.words))).all()
            and (keys[1:] > keys[:-1]).all()
            and ((shares >= 0) & (shares <= 1)).all()
            and ((leftovers > 0) & (leftovers <= 1)).all()
        ):
            return False
        context_count = len(keys)
    return True
