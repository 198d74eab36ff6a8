"""The `stapes format` command, which converts lines of spoken-form text to written form."""

import io
import sys
from collections.abc import Callable
from functools import partial

import typer

from stapes.cli import options
from stapes.cli.output import OutputFormat, format_review_flags, print_json, print_message
from stapes.errors import InvalidInputError
from stapes.protocol.profile_merging import merge_formatting
from stapes.v1.config_pb2 import Formatting
from stapes.v1.transcript_pb2 import Transcript

TextFormatter = Callable[[str, str, Formatting], Transcript]  # takes text, language and options


def format_lines(
    language: options.Language = "",
    profile: options.Profile = "",
    output_format: options.Format = OutputFormat.TEXT,
    server: options.Server = None,
    replacements: options.Replacements = None,
    styles: options.Styles = None,
    text_before: options.TextBefore = "",
) -> None:
    """Format each line of stdin as if it had been dictated."""
    format_text = _open_formatter(server, options.decode_argument("--profile", profile))
    formatting = options.parse_formatting(styles, replacements, text_before)
    for event in format_text("", language, formatting).events:  # validates the options once
        print_message(event.message)
    has_failed = False
    for number, line in enumerate(io.TextIOWrapper(sys.stdin.buffer, "utf-8-sig", "replace"), 1):
        if "\ufffd" in line or "\0" in line:  # stops, since later lines may decode incorrectly
            raise InvalidInputError(f"line {number}: not UTF-8 text")
        try:
            transcript = format_text(line.rstrip("\n").lstrip("\ufeff"), language, formatting)
        except InvalidInputError as error:
            print_message(f"line {number}: {error}")
            has_failed = True
            continue
        if output_format is OutputFormat.JSON:
            print_json(transcript)
            continue
        print(transcript.text, flush=True)
        for message in format_review_flags(transcript.segments[0]):
            print_message(f"line {number}: {message}")
    if has_failed:
        raise typer.Exit(1)


def _open_formatter(server: str | None, profile_name: str) -> TextFormatter:
    if server:
        return partial(options.connect_client(server).format, profile=profile_name)
    from stapes.app.text_formatting import format_text

    if not profile_name:
        return format_text
    from stapes.store.local import load_local_profile

    stored = load_local_profile(profile_name).profile
    return lambda text, tag, override: format_text(text, *merge_formatting(tag, override, stored))
