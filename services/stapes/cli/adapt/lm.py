"""The `stapes adapt lm` command, which builds an n-gram model from written notes."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from stapes.cli import options
from stapes.errors import InvalidInputError
from stapes.language import load_language


def build_language_model(
    notes: Annotated[
        list[Path], Argument(metavar="NOTES...", help="Text files, CSV files or directories.")
    ],
    out: Annotated[Path, options.FileOption(help="Output model file. It contains patient text.")],
    order: Annotated[int, Option(min=3, max=7, help="Maximum n-gram length, in words.")] = 5,
    held_out: Annotated[
        Path | None, Option(metavar="MANIFEST", help="Unseen dictations, to tune the weight.")
    ] = None,
    column: Annotated[str | None, Option(metavar="HEADING", help="CSV column to read.")] = None,
    language: options.Language = "en",
) -> None:
    """Build an n-gram model from written notes, for STAPES_LANGUAGE_MODEL."""
    from stapes.rescoring.ngram.model_file import create_model_file, write_model
    from stapes.training.ngram import corpus, estimation

    if not load_language(language).is_formatted:
        raise InvalidInputError(f"--language {language}: n-gram models require formatting rules")
    clips = None
    if held_out:
        from stapes.cli.adapt import lm_tuning  # requires the `evaluation` extra

        clips = lm_tuning.read_held_out_clips(held_out)
    with create_model_file(out) as file:
        texts = corpus.read_notes(notes, column)
        model = estimation.build_model(texts, order, load_language(language))
        if clips:
            model = lm_tuning.tune_weight(model, clips)
        write_model(model, file)
    ngram_count = sum(len(table.keys) for table in model.tables)
    weight = f"weight {model.weight:g} ({'tuned' if clips else 'not tuned'})"
    print(f"{out}: {model.counts.sum():,} words, {ngram_count:,} n-grams, {weight}")
