"""English spelling rules: categories by suffix, plurals, US spellings and misspelling detection."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from stapes.language.lexicon.entry import WordCategory
from stapes.language.phonetics import apply_rewrites, compile_rewrites

_SUFFIXES = {
    WordCategory.PROCEDURE: "ectomy|otomy|ostomy|plasty|oscopy|rrhaphy|opexy|centesis|odesis|tripsy"
    "|ography|ogram|ometry|therapy|pheresis",
    WordCategory.CONDITION: "itis|osis|iasis|emia|oma|opathy|algia|uria|penia|plegia|paresis|plasia"
    "|ocele|megaly|malacia|rrhea|rrhagia|ectasia|ectasis|dactyly|cephaly|odynia|phobia|opsia"
    "|opia|esthesia|kinesia|phasia|praxia|schisis|trophy",
    WordCategory.ORGANISM: "virus|viridae|coccus|cocci|bacter|bacterium|bacteria|bacillus|myces"
    "|monas",
}
_CATEGORY_PATTERN = re.compile(
    "|".join(f"(?P<{category.name}>..(?:{suffixes})$)" for category, suffixes in _SUFFIXES.items())
)
_CLINICAL_SUFFIX = re.compile(
    "...(ectomy|[^h]otomy|ostomy|plasty|rrhaphy|centesis|itis|iasis|emia|algia|plegia|ocele|virus)$"
)
_CLINICAL_ROOT = re.compile(
    "cardi[oa][^gn]|neur[oai]|hepat|nephr|gastr[oi][^np]|^entero|^oste[oia]|arthr[oia][^p]|myel"
    "|dermat|encephal|angi[oi][^s]|lymph|hemato|^hemo|pneumo|bronch|vascul|thromb|cyt[oei]"
    "|immuno|pharyn|laryn|ophthalm|chondr|^aden[oi]|^fibr[oi]|leuk[oe]|erythro|pharmac|cerebr[oa]"
    "|pulmon|ventricul|crani[oa]|ureth|uret[ei]|thorac|glyc[eo]|cortic|esophag|^retin[oai]"
    "|muscul|carcin|bacteri|phleb|laparo|cervic|vagin|^uter|^cyst|pleur[aio]|periton|vertebr[ao]l"
)
_CHEMICAL_AFFIX = re.compile(
    r"(ine|ide|ate|one|ole|ase|ene|ane|ose|ium|yl|mab|nib|vir|mycin|cillin|olol|ic)s?$"
    r"|meth|ethyl|phen|hydr|chlor|amino|benz|sulf|phosph|gly|oxy"
)
_US_REWRITES = compile_rewrites(
    [
        (r"(?<=h)ae(?=m)|ae(?=mi[ac]|sth|tiol)|(?<=p)ae(?=d)|(?<=gyn)ae|(?<=[cf])ae(?=c)", "e"),
        (r"(?<=^c)ae(?=sarean)|(?<=^n)ae(?=v)|(?<=^c)oe(?=liac)|(?<=^f)oe(?=t)", "e"),
        (r"oe(?=dem|sophag|str[aio])|(?<=rrh)oe|(?<=pn)oe|(?<=hydroc)oe|(?<=hom)oe(?=o)", "e"),
        (r"(col|tum|behavi|lab|fav|hon|hum|neighb|^od|vap|flav|harb|rig|vig|rum)our", r"\1or"),
        (r"(cent|fib|lit|met|goit|^tit|theat|calib)re(?=s?$)", r"\1er"),
        (r"(?<=...)is(?=(e|e[sdr]|ers|ing|ations?)$)", "iz"),
        (r"(?<=..ly)s(?=(e|ed|ing)$)", "z"),
        (r"sulph", "sulf"),
        (r"leuc(?=o|em)", "leuk"),
    ]
)
_BRITISH_PATTERN = re.compile("ae|oe|our|res?$|[iy]s[eia]|sulph|leuc")
_FOLDING_TABLE = str.maketrans("ykz", "ics", "h'")
_FOREIGN_DRUG = re.compile("....([^i]um|in[ao]|ic[ao]|ato|id[ao]|ona|olo|cine|illine|saeure)$")
_FOREIGN_SUFFIX = re.compile(r"(um|us|as|[aeio])$")
_REPEAT_PATTERN = re.compile(r"(.)\1")


def get_suffix_category(word: str) -> WordCategory | None:
    match = _CATEGORY_PATTERN.search(word)
    return WordCategory[match.lastgroup] if match and match.lastgroup else None


def has_clinical_affix(word: str) -> bool:
    """Returns whether `word` has a medical root or an exclusively medical suffix."""
    return bool(_CLINICAL_ROOT.search(word) or _CLINICAL_SUFFIX.search(word))


def has_chemical_affix(word: str) -> bool:
    return bool(_CHEMICAL_AFFIX.search(word))


def has_foreign_suffix(drug: str) -> bool:
    """Returns whether `drug` has a Latin, Spanish, Italian or French generic-name suffix."""
    return len(drug) > 8 and bool(_FOREIGN_DRUG.search(drug))


def apply_us_spelling(word: str) -> str:
    """Returns `word` respelled by the regular US rules, without checking that the result exists."""
    return apply_rewrites(word, _US_REWRITES) if _BRITISH_PATTERN.search(word) else word


def pluralize_noun(word: str) -> str | None:
    """Returns the regular plural of `word`, or None if it has no suffix of a countable noun."""
    if re.search(r"(tomy|plasty|scopy|pathy|pexy|rrhaphy|therapy)$", word):
        return word[:-1] + "ies"
    if re.search(r"(stenosis|mosis|thrombosis|stasis|centesis|prosthesis|desis)$", word):
        return word[:-2] + "es"
    nouns = r"(oma|cele|gram|graph|scope|cyte|blast|ule|cle|sion|tion|algia|sthesia|lith|phyte)$"
    return word + "s" if re.search(nouns, word) else None


class SpellingIndex:
    def __init__(self, words: Iterable[str]) -> None:
        self._words = set(words)
        self._deletes = {form for word in self._words for form in _iter_deletions(word)}
        self._keys = {_get_spelling_key(word) for word in self._words}
        self._gram_counts = Counter(gram for word in self._words for gram in _iter_trigrams(word))

    def add_word(self, word: str) -> None:
        self._words.add(word)
        self._deletes.update(_iter_deletions(word))
        self._keys.add(_get_spelling_key(word))

    def has_similar_word(self, word: str) -> bool:
        """Returns whether `word` is one edit from an indexed word, or a foreign spelling of one."""
        return self.is_within_one_edit(word) or _get_spelling_key(word) in self._keys

    def is_within_one_edit(self, word: str) -> bool:
        forms = _iter_deletions(word)
        return word in self._deletes or any(f in self._words or f in self._deletes for f in forms)

    def is_pronounceable(self, word: str) -> bool:
        """Returns whether every trigram of `word` occurs at least 3 times in indexed words."""
        return all(self._gram_counts[gram] >= 3 for gram in _iter_trigrams(word))


def _iter_deletions(word: str) -> Iterator[str]:
    return (word[:i] + word[i + 1 :] for i in range(len(word)))


def _iter_trigrams(word: str) -> Iterator[str]:
    padded = f" {word} "
    return (padded[i : i + 3] for i in range(len(word)))


def _get_spelling_key(word: str) -> str:
    """Returns a key that `word` shares with its Latin, Spanish, French and German spellings."""
    word = word.replace("ph", "f").translate(_FOLDING_TABLE)
    return _FOREIGN_SUFFIX.sub("", _REPEAT_PATTERN.sub(r"\1", word))
