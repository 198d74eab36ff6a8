"""Estimates an n-gram model from notes, with modified Kneser-Ney smoothing."""

from array import array
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from stapes.errors import InvalidInputError
from stapes.language import Language
from stapes.language.spoken_form import verbalize_words
from stapes.rescoring.ngram import model
from stapes.rescoring.ngram.model import MISSING_ID, IdArray, NgramModel, NgramTable

Mask = NDArray[np.bool_]

MIN_CORPUS_WORDS = 100
MAX_WORD_LETTERS = 45  # a longer token is not speech, but an attachment or a separator line
MAX_SINGLETON_ORDER = 3  # singletons of higher orders are most of a model's size, and add little
FALLBACK_DISCOUNTS = (0.5, 1.0, 1.5)  # for a corpus too small or repetitive to estimate them
CHUNK_CHARACTERS = 2**20  # verbalized at a time


def build_model(notes: Iterable[str], order: int, language: Language) -> NgramModel:
    words, corpus = _encode_corpus(notes, language)
    counts = np.bincount(corpus[corpus >= 0], minlength=len(words))
    if counts.sum() < MIN_CORPUS_WORDS:
        raise InvalidInputError(f"the notes contain fewer than {MIN_CORPUS_WORDS} words")
    return NgramModel(language.code, words, counts, list(_build_tables(corpus, len(words), order)))


def _encode_corpus(notes: Iterable[str], language: Language) -> tuple[list[str], IdArray]:
    """Returns the vocabulary, and the corpus as word ids with `MISSING_ID` before each note."""
    ids: dict[str, int] = {}
    corpus = array("q")
    for note in notes:
        corpus.append(MISSING_ID)
        for chunk in _split_chunks(note):
            corpus.extend(
                ids.setdefault(token, len(ids)) if len(token) <= MAX_WORD_LETTERS else MISSING_ID
                for token in model.tokenize_words(verbalize_words(chunk, language), language)
            )
    # Sorted alphabetically, since ids in order of first use would reveal the first note.
    words = sorted(ids)
    sorted_ids = np.full(len(words) + 1, MISSING_ID)
    sorted_ids[[ids[word] for word in words]] = np.arange(len(words))
    return words, sorted_ids[np.frombuffer(corpus, np.int64)]


def _split_chunks(note: str) -> Iterator[str]:
    start = 0
    while start < len(note):
        stop = note.find(" ", start + CHUNK_CHARACTERS) + 1 or len(note)
        yield note[start:stop]
        start = stop


def _build_tables(corpus: IdArray, word_count: int, order: int) -> Iterator[NgramTable]:
    ngrams, keys = corpus, np.arange(word_count)
    context_mask = np.ones(1, bool)
    for length in range(1, order + 1):
        counts = adjusted_counts = np.bincount(ngrams + 1, minlength=len(keys) + 1)[1:]
        extended, extended_keys = ngrams, keys
        if length < order:
            extended, extended_keys = _extend_ngrams(ngrams, corpus, word_count)
            adjusted_counts = _count_continuations(ngrams, extended, len(keys), len(extended_keys))
        keep_mask = counts > (length > MAX_SINGLETON_ORDER)
        yield _build_table(keys, adjusted_counts, keep_mask, context_mask, word_count)
        ngrams, keys, context_mask = extended, extended_keys, keep_mask


def _extend_ngrams(ngrams: IdArray, corpus: IdArray, word_count: int) -> tuple[IdArray, IdArray]:
    """Returns the id of the (n+1)-gram that ends at each word of `corpus`, and each id's key."""
    packed = model.pack_keys(model.get_context_ids(ngrams), corpus, word_count)
    keys, ids = np.unique(packed, return_inverse=True)
    return ids - 1, keys[1:]  # the first key is MISSING_ID


def _count_continuations(
    ngrams: IdArray, extended_ngrams: IdArray, ngram_count: int, extended_count: int
) -> IdArray:
    """Returns how many distinct words precede each n-gram, counting a note's start as a word."""
    suffixes = np.zeros(extended_count, np.int64)
    suffixes[extended_ngrams[extended_ngrams >= 0]] = ngrams[extended_ngrams >= 0]
    continuations = np.bincount(suffixes, minlength=ngram_count)
    continuations[ngrams[(extended_ngrams < 0) & (ngrams >= 0)]] += 1
    return continuations


def _build_table(
    keys: IdArray, counts: IdArray, keep_mask: Mask, context_mask: Mask, word_count: int
) -> NgramTable:
    """Returns one order's table, with the mass of n-grams outside `keep_mask` in the backoffs."""
    contexts, words = np.divmod(keys, word_count)
    totals = np.bincount(contexts, counts, len(context_mask))
    discounted = counts - _estimate_discounts(counts)[counts.clip(max=3) - 1]
    probs = keep_mask * discounted / totals[contexts]
    backoffs = 1 - np.bincount(contexts, probs, len(context_mask))
    context_ids = context_mask.cumsum() - 1
    keys = context_ids[contexts[keep_mask]] * word_count + words[keep_mask]
    return NgramTable(keys, probs[keep_mask].astype("f4"), backoffs[context_mask].astype("f4"))


def _estimate_discounts(counts: IdArray) -> NDArray[np.float64]:
    """Returns Kneser-Ney discounts for counts 1, 2, 3+; `FALLBACK_DISCOUNTS` unless all are > 0."""
    n = np.bincount(counts.clip(max=5), minlength=5)[1:5]
    k = np.arange(1, 4)
    if n.all():
        discounts = k - (k + 1) * n[0] / (n[0] + 2 * n[1]) * n[1:] / n[:-1]
        if (discounts > 0).all():
            return np.asarray(discounts)
    return np.array(FALLBACK_DISCOUNTS)
