"""Reads the input files of `stapes profiles`."""

import json
from pathlib import Path

from google.protobuf import json_format

from stapes.errors import InvalidInputError
from stapes.gateway.handlers.profiles import MAX_PASSAGE_CHARACTERS
from stapes.runtime.text_files import add_error_location, read_lines, read_records
from stapes.v1.profile_pb2 import Profile

MAX_FILE_MEGABYTES = 16  # indented JSON is larger than the serialized message
CORRECTION_COLUMNS = {
    "written": "(written|heard|original|before|wrong|recogni[sz]ed)( text)?|from",
    "corrected": "(correct(ed|ion)?|after|right|edited)( text)?|to",
}


def read_profile(path: Path) -> Profile:
    try:
        fields = json.loads("\n".join(read_lines(path, MAX_FILE_MEGABYTES)))
        if not isinstance(fields, dict):
            raise InvalidInputError(f"{path} must contain one JSON object")
        is_profile = not fields.keys().isdisjoint(["name", "settings"])
        return json_format.ParseDict(fields if is_profile else {"settings": fields}, Profile())
    except (json_format.ParseError, ValueError, TypeError, RecursionError) as error:
        raise InvalidInputError(f"{path}: {str(error).splitlines()[0]}") from None


def read_corrections(path: Path) -> list[tuple[str, str]]:
    corrections = []
    for line_number, record in read_records(path, CORRECTION_COLUMNS):
        pair = record.get("written", ""), record.get("corrected", "")
        with add_error_location(path, line_number):
            if not all(pair):
                raise InvalidInputError("a row requires both written and corrected text")
            if max(map(len, pair)) > MAX_PASSAGE_CHARACTERS:
                raise InvalidInputError(f"a cell exceeds {MAX_PASSAGE_CHARACTERS:,} characters")
        corrections.append(pair)
    if not corrections:
        raise InvalidInputError(f"{path} contains no corrections")
    return corrections
