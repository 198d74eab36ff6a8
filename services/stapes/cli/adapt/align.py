"""The `stapes adapt align` command, which splits a recording and its text into clips."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from stapes.cli import options
from stapes.core.transcript import SAMPLE_RATE
from stapes.errors import InvalidInputError
from stapes.language import load_language

if TYPE_CHECKING:
    from stapes.models.acoustic.interface import AcousticModel


def run_alignment(
    audio: Annotated[Path, Argument(metavar="AUDIO", help="Recording of any length.")],
    text: Annotated[Path, Argument(metavar="TEXT", help="Note or transcript of the recording.")],
    out: Annotated[Path, Option(metavar="DIR", help="New directory. It contains patient audio.")],
    language: options.Language = "en",
    model: options.Model = None,
) -> None:
    """Split a long recording and its text into clips, for training or `stapes eval`."""
    from stapes.training.alignment.aligner import align_recording
    from stapes.training.output_files import validate_output_path, write_clips
    from stapes.training.recordings import Recording, read_audio, read_text

    validate_output_path(out, is_directory=True)
    language_rules, reference = load_language(language), read_text(text)
    recording = Recording(read_audio(audio), reference)
    acoustic_model = load_dictation_model(model, language)
    try:
        with show_progress("Aligning") as progress:
            result = align_recording(
                acoustic_model, recording, language_rules, on_progress=progress
            )
        if not result.clips:
            raise InvalidInputError("no part of the text matches the recording")
    except InvalidInputError as error:
        raise InvalidInputError(f"{audio} with {text}: {error}") from None
    write_clips(out, result.clips, language_rules.tag)
    seconds = sum(len(clip.audio) for clip in result.clips) / SAMPLE_RATE
    coverage = f"{result.aligned_word_count / result.recognized_word_count:.0%} of recognized words"
    print(f"{out / 'manifest.jsonl'}: {len(result.clips)} clips, {seconds:.0f} s, {coverage}")


def load_dictation_model(model_name: str | None, language: str) -> "AcousticModel":
    """Returns the model `model_name` if given, or else the dictation model for `language`."""
    from stapes.core.stream_config import StreamConfig
    from stapes.models import loader, routing
    from stapes.runtime.settings import load_settings

    settings = load_settings()
    model_name = model_name or routing.resolve_model_name(StreamConfig(language), settings)
    return loader.load_model(model_name, settings)


@contextmanager
def show_progress(title: str) -> Iterator[Callable[[float], None]]:
    """Shows a progress bar, and yields a callback that sets its completed fraction (0 to 1)."""
    from rich import console, progress

    stderr = console.Console(stderr=True)
    with progress.Progress(console=stderr, disable=not stderr.is_terminal) as bar:
        task = bar.add_task(title, total=1)
        yield lambda fraction: bar.update(task, completed=fraction)
