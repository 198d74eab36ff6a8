"""The file of hashed API keys. Each line is `NAME TENANT SCOPES sha256:HEX`."""

import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import structlog
from filelock import FileLock

from stapes.errors import InvalidInputError
from stapes.gateway.auth.principal import NAME_PATTERN, Principal, hash_secret, parse_scopes
from stapes.runtime.text_files import add_error_location, read_lines

MAX_FILE_MEGABYTES = 16
SUBJECT_PREFIX = "key:"
KEY_LINE_PATTERN = re.compile(r"(\S+)\s+(\S+)\s+(.+?)\s+sha256:([0-9a-f]{64})", re.IGNORECASE)
log = structlog.get_logger()


def add_key(path: Path, key_name: str, tenant: str, scopes: str) -> str:
    key, principal = f"stapes_{secrets.token_hex(32)}", _build_principal(key_name, tenant, scopes)
    with _edit_key_lines(path) as lines:
        lines.append(f"{format_principal(principal)} sha256:{hash_secret(key)}")
    return key


def revoke_keys(path: Path, key_name: str, tenant: str, keep_newest: bool = False) -> int:
    with _edit_key_lines(path) as lines:
        entries = [(line, entry[1]) for line in lines if (entry := _parse_key_line(line))]
        identity = SUBJECT_PREFIX + key_name, tenant
        matches = [line for line, owner in entries if (owner.subject, owner.tenant) == identity]
        revoked = matches[:-1] if keep_newest else matches
        for line in revoked:
            lines.remove(line)
    return len(revoked)


def format_principal(principal: Principal) -> str:
    name = principal.subject.removeprefix(SUBJECT_PREFIX)
    return f"{name} {principal.tenant} {','.join(principal.scope_names)}"


def read_keys(path: Path) -> dict[str, Principal]:
    """Returns the principals in `path` by key digest. Raises the first read or parse error."""
    keys: dict[str, Principal] = {}
    for error in _load_keys(keys, path):
        raise error
    return keys


class KeyFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._version = self._get_file_version()
        self._keys = read_keys(path)

    def find_principal(self, key: str) -> Principal | None:
        if (version := self._get_file_version()) != self._version:
            # Discard the old keys, so that an invalid line cannot keep a revoked key valid.
            self._version, self._keys = version, {}
            for error in _load_keys(self._keys, self._path):
                log.error("skipped invalid entries in the keys file", cause=str(error))
        return self._keys.get(hash_secret(key))

    def _get_file_version(self) -> tuple[int, ...]:
        try:
            stat = self._path.stat()
        except OSError:
            return ()
        return stat.st_ino, stat.st_ctime_ns, stat.st_size


def _load_keys(keys: dict[str, Principal], path: Path) -> Iterator[InvalidInputError]:
    """Adds each valid entry in `path` to `keys`, and yields each read or parse error."""
    try:
        lines = read_lines(path, MAX_FILE_MEGABYTES)
    except InvalidInputError as error:
        yield error
        return
    for line_number, line in enumerate(lines, 1):
        try:
            with add_error_location(path, line_number):
                if (entry := _parse_key_line(line)) and keys.setdefault(*entry) != entry[1]:
                    raise InvalidInputError("an earlier line has the same key digest")
        except InvalidInputError as error:
            yield error


@contextmanager
def _edit_key_lines(path: Path) -> Iterator[list[str]]:
    """Yields a list of the lines of `path` under a file lock, and saves the list on exit."""
    with FileLock(path.with_name(f".{path.name}.lock")):
        path.touch()
        read_keys(path)
        lines = "\n".join(read_lines(path, MAX_FILE_MEGABYTES)).splitlines()
        yield lines
        with path.open("r+", encoding="utf-8") as file:  # same inode, so bind mounts see the edit
            file.write("".join(f"{line}\n" for line in lines))
            file.truncate()


def _parse_key_line(line: str) -> tuple[str, Principal] | None:
    """Returns the key digest and principal in `line`, or None for a blank or comment line."""
    if not (line := line.partition("#")[0].strip()):
        return None
    if not (fields := KEY_LINE_PATTERN.fullmatch(line)):
        raise InvalidInputError("expected NAME TENANT SCOPES sha256:HEX")  # never quotes `line`
    return fields[4].lower(), _build_principal(fields[1], fields[2], fields[3])


def _build_principal(key_name: str, tenant: str, scopes: str) -> Principal:
    if not (NAME_PATTERN.fullmatch(key_name) and NAME_PATTERN.fullmatch(tenant)):
        raise InvalidInputError("name and tenant must be 1 to 100 letters, digits and _ . @ -")
    return Principal(tenant, SUBJECT_PREFIX + key_name, parse_scopes(scopes))
