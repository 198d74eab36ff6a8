"""Looks up terms, first in a language's rule table and then in the compiled terminologies."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from stapes.language.data_files import DATA_DIRECTORY, read_table
from stapes.notes.parsing.rule_table import RuleTable, load_rule_table
from stapes.runtime.artifact_cache import get_or_build_directory

CODE_SYSTEMS = {
    "icd": "http://hl7.org/fhir/sid/icd-10-cm",
    "hpo": "http://human-phenotype-ontology.org",
    "drugbank": "https://www.drugbank.ca",
}
MAX_ACRONYM_LENGTH = 4  # a compiled term this short matches only in upper case
MIN_FOREIGN_DRUG_LENGTH = 6
MAX_WORD_LENGTH = 60
MAX_TERM_TOKENS = 9


@dataclass(frozen=True, slots=True)
class Term:
    type: str  # an entity type, SUBSTANCE or NONE
    name: str = ""
    cased_form: str = ""  # the required casing, if the lower-case form is a different word


class CompiledTerms:
    """The contents of the English lookup files that `compile_terms` writes to `directory`."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        cells = self._read_file("terms.tsv").replace("\n", "\t").split("\t")
        self.rows = dict(zip(cells[::2], cells[1::2], strict=True))  # "type|name|codes" by key
        self.body_sites = frozenset(self._read_file("sites.txt").split("\n"))
        self.known_words = frozenset(self._read_file("words.txt").split("\n"))
        self.frequent_words = frozenset(self._read_file("frequent.txt").split("\n"))

    def _read_file(self, filename: str) -> str:
        return (self._directory / filename).read_text(encoding="utf-8")


class TermIndex:
    def __init__(self, table: RuleTable, compiled_terms: CompiledTerms) -> None:
        self.table = table
        self.is_english = table.language == "en"
        self.known_words = compiled_terms.known_words if self.is_english else frozenset()
        self.body_sites = compiled_terms.body_sites if self.is_english else frozenset()
        self.frequent_words = compiled_terms.frequent_words
        self._rows = compiled_terms.rows
        self._listed: dict[str, Term] = {}
        for type, items in table.terms.items():
            for english, _, names in (item.rpartition("=") for item in items):
                concept = english or names.partition("|")[0]
                for name in names.split("|"):
                    term = Term(type, concept, "" if name.islower() else name)
                    self._listed[table.tokenizer.get_phrase_key(name)] = term

    def get_term(self, key: str) -> Term | None:
        if term := self._listed.get(key):
            return term
        if not self.is_english:
            return self._find_translated_drug(key)
        type, name, _ = self._rows.get(key, "||").split("|")
        cased_form = key.upper() if len(key) <= MAX_ACRONYM_LENGTH else ""
        return Term("DRUG" if type == "MEDICINE" else type, name, cased_form) if type else None

    def infer_type(self, key: str) -> str | None:
        """Returns the term type that the suffix of `key` implies; None for a frequent word."""
        if len(key) > MAX_WORD_LENGTH or key in self.frequent_words:
            return None
        suffixes = self.table.suffixes.items()
        return next((type for type, pattern in suffixes if pattern.fullmatch(key)), None)

    def find_terms_at(self, keys: Sequence[str], start: int) -> Iterator[tuple[int, Term]]:
        """Yields (stop index, term) for each term that starts at index `start`."""
        key = ""
        for stop in range(start + 1, min(len(keys), start + MAX_TERM_TOKENS) + 1):
            key = f"{key} {keys[stop - 1]}" if key else keys[start]
            is_candidate = key in self._listed or key in self._rows or stop == start + 1
            if is_candidate and (term := self.get_term(key)):
                yield stop, term

    def get_codes(self, *term_names: str, is_drug: bool) -> list[tuple[str, str]]:
        """Returns the (system, code) pairs of the first name in `term_names` that has codes."""
        english = load_rule_table("en").tokenizer
        for name in term_names:
            row = self._rows.get(english.get_phrase_key(name), "||")
            pairs = (pair.split("=") for pair in row.rpartition("|")[2].split())
            codes = [(CODE_SYSTEMS[s], code) for s, code in pairs if (s == "drugbank") == is_drug]
            if codes:
                return codes
        return []

    @cached_property
    def spelling_candidates(self) -> list[str]:
        """Returns the sorted drug names and rule table words that have 5 or more letters."""
        drugs = (key for key, row in self._rows.items() if row.startswith("MEDICINE"))
        phrases = (key for key, term in self._listed.items() if term.type != "NONE")
        words = {*drugs, *" ".join(phrases).split(), *self.table.tags_by_key}
        return sorted(word for word in words if len(word) > 4 and word.isalpha())

    def _find_translated_drug(self, key: str) -> Term | None:
        """Returns the drug whose English name matches `key` after spelling rewrites, or None."""
        spellings = [key]
        for pattern, replacement in self.table.drug_spellings:
            spellings += [new for old in spellings if (new := pattern.sub(replacement, old)) != old]
        for spelling in spellings if len(key) >= MIN_FOREIGN_DRUG_LENGTH else ():
            type, name, _ = self._rows.get(spelling, "||").split("|")
            if type == "MEDICINE":
                return Term("DRUG", name)
        return None


@cache
def load_terms(language: str, cache_dir: Path) -> TermIndex:
    return TermIndex(load_rule_table(language), _load_compiled_terms(cache_dir))


@cache
def _load_compiled_terms(cache_dir: Path) -> CompiledTerms:
    """Returns the terms in `cache_dir`, compiling them first if they are missing or stale."""

    def build_terms(directory: Path) -> None:
        from stapes.notes.entities.terminologies import compile_terms

        compile_terms(directory, load_rule_table("en").tokenizer)

    package = Path(__file__).parents[1]
    sources = [package / "entities" / "terminologies.py", package / "parsing" / "tokens.py"]
    sources += sorted(DATA_DIRECTORY.glob("en/lexicon/*.txt"))
    tokens = repr(read_table("en", "notes")["tokens"]).encode()
    key = hashlib.sha256(b"".join([tokens, *map(Path.read_bytes, sources)])).hexdigest()[:12]
    return CompiledTerms(get_or_build_directory(cache_dir / f"terms-{key}", build_terms))
