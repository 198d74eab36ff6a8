"""The `stapes adapt speaker` command, which adapts the dictation model to one speaker."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from stapes.cli import options
from stapes.cli.adapt.align import load_dictation_model, show_progress
from stapes.errors import InvalidInputError

FILES_HELP = "Recordings of one speaker, 30 s to 7 min in total, with their corrected text."


def run_adaptation(
    files: Annotated[list[Path], Argument(metavar="MANIFEST | AUDIO TEXT...", help=FILES_HELP)],
    out: Annotated[Path, options.FileOption(help="Output, for `stapes dictate --adaptation`.")],
    language: options.Language = "en",
    model: options.Model = None,
) -> None:
    """Adapt the dictation model to one speaker and microphone."""
    from stapes.audio.manifest import read_manifest
    from stapes.models.acoustic.adaptation_file import encode_adaptation
    from stapes.training.output_files import validate_output_path, write_private_file
    from stapes.training.recordings import Recording, read_audio, read_text
    from stapes.training.speaker_adaptation import adapt_speaker, validate_duration

    validate_output_path(out, is_directory=False)
    if len(files) == 1 and files[0].suffix.lower() in (".jsonl", ".json", ".csv", ".tsv"):
        pairs = [(clip.audio, clip.text) for clip in read_manifest(files[0])]
    elif len(files) % 2 == 0:
        pairs = list(zip(files[::2], map(read_text, files[1::2]), strict=True))
    else:
        raise InvalidInputError(f"expected a MANIFEST or AUDIO TEXT pairs, got {len(files)} files")
    recordings: list[Recording] = []
    for audio, text in pairs:
        recordings.append(Recording(read_audio(audio), text))
        validate_duration(recordings, is_complete=len(recordings) == len(pairs))
    acoustic_model = load_dictation_model(model, language)
    with show_progress("Fitting") as progress:
        fit = adapt_speaker(acoustic_model, recordings, language, progress)
    write_private_file(out, encode_adaptation(fit.adaptation))
    errors = f"{fit.errors_before} errors before and {fit.errors_after} after"
    print(f"{out}: from {fit.audio_seconds:.0f} s; {errors} in {fit.word_count} held-out words")
