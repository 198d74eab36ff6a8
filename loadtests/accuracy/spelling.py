"""Injects homophone spelling errors into Portuguese text, and counts how many are corrected.

python -m loadtests.accuracy.spelling TEXT...

TEXT is a text file or a manifest. English words are skipped. An error that produces another
valid word ("caro" for "carro") counts as missed, although no spell checker can detect it.
Any other change is a false positive.
"""

import argparse
import random
import re
from pathlib import Path

from wordfreq import zipf_frequency

from stapes.core.transcript import Word
from stapes.evaluation import read_manifest
from stapes.language.lexicon.lexicon import load_lexicon
from stapes.rescoring.proposers.vocabulary.spelling_correction import correct_spelling
from stapes.runtime.settings import load_settings

ERROR_RATE = 0.3  # of the words that match an error pattern
ERROR_PATTERNS = {
    "silent h": (r"^h(?=\w{3})", ""),
    "ss": ("ss", "s"),
    "sc": ("sc(?=[eiéêí])", "c"),
    "rr": ("rr", "r"),
    "c for s": (r"^s(?=[eiéêí]\w{2})", "c"),
}


def read_reference_text(path: Path) -> str:
    if path.suffix == ".jsonl":
        return " ".join(clip.text for clip in read_manifest(path) if clip.language == "pt")
    return path.read_text(encoding="utf-8")


def inject_spelling_errors(words: list[str], rng: random.Random) -> list[str]:
    def misspell_word(word: str) -> str:
        variants = [
            re.sub(*rule, word, count=1)
            for rule in ERROR_PATTERNS.values()
            if re.search(rule[0], word)
        ]
        is_eligible = word.strip(".,;:?!").isalpha() and word.islower()
        is_eligible = is_eligible and zipf_frequency(word, "pt") >= zipf_frequency(word, "en")
        return (
            rng.choice(variants) if variants and is_eligible and rng.random() < ERROR_RATE else word
        )

    return list(map(misspell_word, words))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--show", action="store_true", help="list the remaining errors")
    options = parser.parse_args()
    lexicon = load_lexicon(load_settings().cache_dir, "pt")
    for file in options.files:
        reference = read_reference_text(file).split()
        corrupted = inject_spelling_errors(reference, random.Random(0))
        corrected = [word.text for word in correct_spelling(list(map(Word, corrupted)), lexicon)]
        rows = list(zip(reference, corrupted, corrected, strict=True))
        error_count = sum(r != t for r, t, _ in rows)
        change_count = sum(t != w for _, t, w in rows)
        fixed_count = sum(r != t and r == w for r, t, w in rows)
        real_word_count = sum(r != t and lexicon.has_word(t.strip(".,;:?!")) for r, t, _ in rows)
        f1 = 2 * fixed_count / (error_count + change_count)
        non_word_f1 = 2 * fixed_count / (error_count - real_word_count + change_count)
        print(
            f"{file}: {len(rows)} words, {fixed_count} of {error_count} errors corrected, "
            f"{change_count - fixed_count} other changes, F1 {f1:.3f}; "
            f"without the {real_word_count} that are words, {non_word_f1:.3f}"
        )
        if options.show:
            print(*sorted({f"{r}:{t}>{w}" for r, t, w in rows if r != w}))


if __name__ == "__main__":
    main()
