"""The `stapes transcribe` command, which transcribes recorded conversations."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from stapes import transcript_formats as formats
from stapes.cli import options
from stapes.cli.inputs import STDIN, get_input_name, process_files, read_input_chunks
from stapes.cli.output import format_event, format_review_flags, print_json, print_message
from stapes.errors import InvalidInputError, StapesError
from stapes.v1.config_pb2 import ConversationConfig, CorrectionConfig
from stapes.v1.transcript_pb2 import Transcript

if TYPE_CHECKING:
    from stapes.client import Client

ProgressCallback = Callable[[float], None]  # receives the seconds of audio transcribed so far
Transcriber = Callable[[ConversationConfig, Path, ProgressCallback], Transcript]


class TranscriptFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    SRT = "srt"
    VTT = "vtt"
    RTTM = "rttm"


def transcribe_files(
    files: Annotated[
        list[Path], Argument(metavar="FILE...", help="Audio files; - is stdin.", readable=False)
    ],
    language: options.Language = "",
    profile: options.Profile = "",
    keyterms: options.Keyterms = None,
    output_format: Annotated[
        TranscriptFormat, Option("--format", help=options.FORMAT_HELP)
    ] = TranscriptFormat.TEXT,
    max_speakers: Annotated[
        int | None, Option("--speakers", metavar="N", min=1, max=16, help="Maximum speaker count.")
    ] = None,
    channel_roles: Annotated[
        str, Option(metavar="ROLES", help="One role per audio channel, such as doctor,patient.")
    ] = "",
    server: options.Server = None,
    model: options.Model = None,
    replacements: options.Replacements = None,
    styles: options.Styles = None,
    vocabulary: options.Vocabulary = None,
) -> None:
    """Transcribe a recorded conversation, with automatic punctuation and speaker labels."""
    if len(files) > 1 and output_format in (TranscriptFormat.SRT, TranscriptFormat.VTT):
        raise InvalidInputError(f"--format {output_format} takes one FILE, got {len(files)}")
    config = ConversationConfig(
        language=options.parse_language(language, server),
        profile=options.decode_argument("--profile", profile),
        formatting=options.parse_formatting(styles, replacements, ""),
        keyterms=options.load_keyterms(keyterms),
        correction=CorrectionConfig(vocabulary=vocabulary),
        speaker_count=max_speakers or 0,
        channel_roles=channel_roles.split(",") if channel_roles else (),
    )
    transcriber = open_transcriber(server, model, any(options.is_bulk_input([f]) for f in files))

    def print_file_transcript(file: Path) -> None:
        with _show_progress(file) as on_progress:
            transcript = transcriber(config, file, on_progress)
        _print_transcript(transcript, file, output_format)

    process_files(files, print_file_transcript)


def open_transcriber(server: str | None, model: str | None, is_bulk: bool = False) -> Transcriber:
    if server is not None:
        return partial(_transcribe_on_server, options.connect_client(server, model))
    transcribe = options.create_embedded_client(model, is_bulk).transcribe
    return lambda config, file, callback: transcribe(config, read_input_chunks(file), callback)


def _transcribe_on_server(
    client: "Client", config: ConversationConfig, file: Path, on_progress: ProgressCallback
) -> Transcript:
    """Runs a batch job on `file`, waits for it, deletes it, and returns its transcript."""
    audio = read_input_chunks(file) if file == STDIN else file
    job = client.interactions.submit(audio, config, keep_nothing=True)
    try:
        for state in client.interactions.watch(job.id):
            on_progress(state.progress.ToMilliseconds() / 1000)
        return client.interactions.wait(job.id)
    finally:
        with suppress(StapesError):
            client.interactions.delete(job.id)


@contextmanager
def _show_progress(file: Path) -> Iterator[ProgressCallback]:
    from rich import console, progress

    from stapes.audio.container import probe_duration

    stderr = console.Console(stderr=True)
    if not stderr.is_terminal:
        yield lambda _: None
        return
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(*columns, console=stderr, transient=True) as bar:
        task = bar.add_task(get_input_name(file), total=probe_duration(file))
        yield lambda seconds: bar.update(task, completed=seconds)


def _print_transcript(transcript: Transcript, file: Path, output_format: TranscriptFormat) -> None:
    match output_format:
        case TranscriptFormat.JSON:
            print_json(transcript)
            return
        case TranscriptFormat.TEXT:
            print(formats.text(transcript), flush=True)
        case TranscriptFormat.SRT:
            print(formats.srt(transcript), end="", flush=True)
        case TranscriptFormat.VTT:
            print(formats.vtt(transcript), end="", flush=True)
        case TranscriptFormat.RTTM:
            print(formats.rttm(transcript, Path(get_input_name(file)).stem), end="", flush=True)
    flags = [flag for segment in transcript.segments for flag in format_review_flags(segment)]
    for message in (*flags, *map(format_event, transcript.events)):
        print_message(f"{get_input_name(file)}: {message}")
