"""Formats text that is already in written form, and lists the changes.

python -m loadtests.accuracy.formatter_invariance FILE.jsonl...

Each line of a file has a `text` and a `language` (default: de). Only even-numbered lines are read;
the others are the tuning set. Whitespace-only changes, such as "5mg" to "5 mg", are not counted.
"""

import json
import sys
from collections.abc import Iterator
from difflib import SequenceMatcher
from pathlib import Path

from stapes.core.formatting_options import FormattingOptions, Punctuation
from stapes.core.transcript import join_tokens
from stapes.formatter.formatter import Formatter
from stapes.formatter.preprocessing.typed_words import split_typed_text
from stapes.language import Language, load_language

MID_SENTENCE_CONTEXT = "x "


def read_held_out_lines(paths: list[str]) -> Iterator[tuple[Language, str]]:
    for path in paths:
        for row in map(json.loads, Path(path).read_text(encoding="utf-8").splitlines()[1::2]):
            language = load_language(row.get("language", "de"))
            yield from ((language, line) for line in row["text"].splitlines() if line.strip())


def format_line_as_words(line: str, language: Language, punctuation: Punctuation) -> list[str]:
    formatter = Formatter(language, FormattingOptions(punctuation), MID_SENTENCE_CONTEXT)
    return join_tokens(formatter.commit_words(split_typed_text(line))).split()


def diff_words(
    original_words: list[str], formatted_words: list[str], normalize_word=str
) -> Iterator[tuple[bool, list[str], list[str]]]:
    matcher = SequenceMatcher(
        None,
        list(map(normalize_word, original_words)),
        list(map(normalize_word, formatted_words)),
        autojunk=False,
    )
    for tag, i, j, k, m in matcher.get_opcodes():
        yield tag == "equal", original_words[i:j], formatted_words[k:m]


def main() -> None:
    word_count = change_count = cased_count = correct_count = 0
    for language, line in read_held_out_lines(sys.argv[1:]):
        words = line.split()
        word_count += len(words)
        for is_same, old, new in diff_words(
            words, format_line_as_words(line, language, Punctuation.AUTOMATIC)
        ):
            if not is_same and "".join(old) != "".join(new):
                change_count += 1
                print(" ".join(old), "->", " ".join(new))
        if language.grammar.capitalizes_nouns:
            restored = format_line_as_words(line.lower(), language, Punctuation.NONE)
            for is_same, old, new in diff_words(words[1:], restored[1:], str.lower):
                word_pairs = [(a, b) for a, b in zip(old, new, strict=False) if a[1:].islower()]
                cased_count += is_same * len(word_pairs)
                correct_count += is_same * sum(a == b for a, b in word_pairs)
    print(f"{change_count} changes in {word_count} words")
    print(f"from lower case, {correct_count} of {cased_count} German words are recased correctly")


if __name__ == "__main__":
    main()
