"""The `stapes dictate` command, which transcribes dictation from files, stdin or a microphone."""

import os
import signal
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from stapes.cli import inputs, options, output
from stapes.cli.options import FileOption
from stapes.cli.output import OutputFormat, print_message
from stapes.core.audio_format import validate_duration
from stapes.errors import InvalidInputError
from stapes.language.commands.standard import STOP_LISTENING
from stapes.protocol.messages import transcript_of
from stapes.v1.config_pb2 import CorrectionConfig, DictationConfig, RawAudio
from stapes.v1.dictation_pb2 import DictateResponse

FILES_HELP = "Audio files; - is stdin. Default: stdin if it is redirected, else the microphone."


def run_dictation(
    files: Annotated[
        list[Path] | None, Argument(metavar="[FILE...]", help=FILES_HELP, readable=False)
    ] = None,
    language: options.Language = "",
    profile: options.Profile = "",
    keyterms: options.Keyterms = None,
    standard_commands: Annotated[
        bool, Option("--standard-commands", help='Enable built-in voice commands, such as "undo".')
    ] = False,
    commands: options.Commands = None,
    adaptation: Annotated[Path | None, FileOption(help="Output of `stapes adapt speaker`.")] = None,
    output_format: options.Format = OutputFormat.TEXT,
    server: options.Server = None,
    model: options.Model = None,
    replacements: options.Replacements = None,
    styles: options.Styles = None,
    text_before: options.TextBefore = "",
    raw_rate: Annotated[
        int | None,
        Option(metavar="HZ", min=8_000, max=96_000, help="Read raw 16-bit PCM at this rate."),
    ] = None,
    raw_channels: Annotated[int, Option(metavar="N", min=1, max=64, help="PCM channel count.")] = 1,
    live: Annotated[
        bool, Option("--live", help="Emit each phrase at once, as for the microphone.")
    ] = False,
    long_silence: Annotated[
        int | None,
        Option(metavar="SECONDS", min=2, max=3600, help="Report silences this long. Default: 10."),
    ] = None,
    vocabulary: options.Vocabulary = None,
    specialty: Annotated[str, Option(help="Medical specialty, as context for the LLM.")] = "",
    prompt: Annotated[str, Option(help="Additional instructions for the LLM.")] = "",
    restyle: Annotated[
        str, Option(metavar="PROMPT", help="Restyle the text with the LLM, preserving all values.")
    ] = "",
) -> None:
    """Transcribe dictation with spoken punctuation."""
    if raw_channels > 1 and raw_rate is None:
        raise InvalidInputError("--raw-channels requires --raw-rate")
    config = DictationConfig(
        language=options.parse_language(language, server),
        profile=options.decode_argument("--profile", profile),
        raw_audio=RawAudio(sample_rate=raw_rate, channels=raw_channels) if raw_rate else None,
        formatting=options.parse_formatting(styles, replacements, text_before),
        keyterms=options.load_keyterms(keyterms),
        correction=CorrectionConfig(
            vocabulary=vocabulary,
            specialty=options.decode_argument("--specialty", specialty),
            prompt=options.decode_argument("--prompt", prompt),
        ),
    )
    if long_silence:
        config.long_silence.seconds = long_silence
    if adaptation:
        from stapes.models.acoustic.adaptation_file import read_adaptation_file

        config.adaptation = read_adaptation_file(adaptation)
    config.formatting.restyle_prompt = options.decode_argument("--restyle", restyle)
    if commands or standard_commands:
        from stapes.cli.voice_commands import load_commands

        config.commands.CopyFrom(load_commands(commands, standard_commands))
    if files or _is_stdin_redirected():
        config.recorded = not live
        _dictate_files(files or [inputs.STDIN], config, output_format, server, model)
    else:
        _dictate_from_microphone(config, output_format, server, model)


def _dictate_files(
    files: list[Path],
    config: DictationConfig,
    output_format: OutputFormat,
    server: str | None,
    model: str | None,
) -> None:
    from stapes.runtime.settings import load_settings

    client = options.open_client(server, model, options.is_bulk_input(files))

    def dictate_file(file: Path) -> Iterable[DictateResponse]:
        if (raw := config.raw_audio).sample_rate and file != inputs.STDIN:
            with suppress(OSError):  # reported when the file is read
                validate_duration(file.stat().st_size / (2 * raw.channels * raw.sample_rate))
        return client.stream(config, inputs.read_input_chunks(file))

    def print_file_transcript(file: Path) -> None:
        _print_responses(next(streams), inputs.get_input_name(file), config, output_format)

    concurrency = 1  # a server's stream capacity is shared with other clients
    if server is None and inputs.STDIN not in files:
        settings = load_settings()
        concurrency = min(settings.threads + 1, settings.max_streams)
    streams = inputs.prefetch_results(files, dictate_file, concurrency)
    inputs.process_files(files, print_file_transcript)


def _dictate_from_microphone(
    config: DictationConfig, output_format: OutputFormat, server: str | None, model: str | None
) -> None:
    from stapes.audio.microphone import Microphone

    microphone = Microphone()
    config.raw_audio.sample_rate, config.raw_audio.channels = microphone.sample_rate, 1
    client = options.open_client(server, model)

    def stop_recording(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a second Ctrl-C exits at once
        microphone.stop()

    def stream_responses() -> Iterator[DictateResponse]:
        for response in client.stream(config, microphone.read_chunks()):
            if response.event.command.id == STOP_LISTENING:
                stop_recording()
            # Warnings are printed immediately, so that the user can fix a muted microphone.
            is_warning = response.HasField("event") and not response.event.HasField("command")
            if is_warning:
                print_message(f"microphone: {output.format_event(response.event)}")
            if not is_warning or output_format is OutputFormat.JSON:
                yield response

    signal.signal(signal.SIGINT, stop_recording)
    print_message("listening; press Ctrl-C to finish")
    _print_responses(stream_responses(), "microphone", config, output_format)


def _print_responses(
    responses: Iterable[DictateResponse],
    input_name: str,
    config: DictationConfig,
    output_format: OutputFormat,
) -> None:
    """Prints the transcript, review flags and events of `responses` in `output_format`."""
    if output_format is OutputFormat.JSON:
        output.print_json(transcript_of(responses))
        return
    if config.HasField("commands") or config.profile:  # a profile may define commands
        from stapes.cli.voice_commands import print_edited_text

        print_edited_text(responses, input_name)
        return
    messages: list[str] = []
    needs_newline = False
    try:
        for response in responses:
            if response.segment.is_final:
                print(response.segment.text, end="", flush=True)
                messages += output.format_review_flags(response.segment)
            elif response.HasField("event"):
                messages.append(output.format_event(response.event))
            needs_newline |= response.segment.is_final or response.HasField("ended")
    finally:
        if needs_newline:
            print(flush=True)
        for message in messages:
            print_message(f"{input_name}: {message}")


def _is_stdin_redirected() -> bool:
    return not stat.S_ISCHR(os.fstat(0).st_mode)
