"""Merges a site's word lists into the lexicon. Each file name starts with a language code."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from stapes.errors import InvalidInputError
from stapes.language.lexicon.entry import LexiconData, LexiconEntry, WordCategory
from stapes.language.tags import list_formatted_codes
from stapes.language.term_files import KEYTERM_COLUMNS
from stapes.runtime.text_files import DELIMITERS, read_records

SITE_TERM_ZIPF = 3.5
SITE_BIGRAM_WEIGHT = 30.0
MIN_WORD_LETTERS = 4  # shorter words are units and abbreviations, which the formatter writes
MAX_WORD_LETTERS = 45
MAX_ACRONYM_LETTERS = 5
_FILE_NAME_PATTERN = re.compile(r"([a-z]{2})(?:[-_ .].*)?\.(txt|csv|tsv)", re.IGNORECASE)
_WORD_PATTERN = re.compile(r"(?<!\w)[^\W\d_]+(?!\w)")

SiteTerm = tuple[list[str], WordCategory]  # the term's words and category


def find_site_files(directory: Path | None, language: str) -> list[Path]:
    files = []
    for path in sorted(directory.glob("[!.~]*")) if directory else ():
        match = _FILE_NAME_PATTERN.fullmatch(path.name)
        code = match and match[1].lower().replace("no", "nb")
        if code not in list_formatted_codes():
            rule = "must start with a language code, as in de.txt or en-drugs.csv"
            raise InvalidInputError(f"STAPES_VOCABULARY_DIR: the file name {path.name} {rule}")
        if code == language:
            files.append(path)
    return files


def read_site_terms(files: Sequence[Path]) -> list[SiteTerm]:
    terms = []
    for file in files:
        category = WordCategory.DRUG if "drug" in file.stem.lower() else WordCategory.MEDICAL
        delimiters = "\t" if file.suffix.lower() == ".txt" else DELIMITERS
        for _, record in read_records(file, KEYTERM_COLUMNS, delimiters):
            terms.append((_WORD_PATTERN.findall(record.get("term", "")), category))
    return terms


def merge_site_terms(data: LexiconData, terms: Sequence[SiteTerm]) -> LexiconData:
    """Merges `terms` into a copy of `data`, whose entries keep their spelling and category."""
    entries, weights = {entry.word: entry for entry in data.entries}, dict(data.bigram_weights)
    for words, category in terms:
        for written in words:
            word = written.lower()
            if (entry := entries.get(word)) and entry.is_medical:
                entries[word] = replace(entry, zipf=max(entry.zipf, SITE_TERM_ZIPF))
            elif not entry and MIN_WORD_LETTERS <= len(word) <= MAX_WORD_LETTERS:
                form = word if written.isupper() and len(word) > MAX_ACRONYM_LETTERS else written
                entries[word] = LexiconEntry(word, form, category, SITE_TERM_ZIPF, 0)
        for bigram in pairwise(map(str.lower, words)):
            if entries.keys() >= set(bigram):
                weights[bigram] = max(SITE_BIGRAM_WEIGHT, weights.get(bigram, 0))
    return LexiconData([entries[word] for word in sorted(entries)], weights, data.rare_words)
