"""JSON files, checked against a type as they are read."""

import json
import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, TypeVar

import msgspec

from sixdof.errors import SixdofError, located
from sixdof.formats.files import StrPath, read_bytes, read_text, replacing, write_bytes

T = TypeVar("T")


def decode(text: str | msgspec.Raw, kind: type[T]) -> T:
    """Parse JSON as `kind`. Numbers in quotes and whole floats are converted."""
    try:
        return msgspec.json.decode(text, type=kind, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        raise SixdofError(_with_line(str(error), text)) from None


def _with_line(message: str, text: str | msgspec.Raw) -> str:
    """In place of a byte's position, which no editor shows."""
    if not (match := re.fullmatch(r"(JSON is malformed.*) \(byte (\d+)\)", message)):
        return message
    data, at = text.encode() if isinstance(text, str) else bytes(text), int(match[2])
    line, found = data.count(b"\n", 0, at) + 1, data[at : at + 20].decode(errors="replace")
    return f"line {line}: {match[1]}, at {found!r}"


def read_json(path: StrPath, kind: type[T]) -> T:
    with located(path):
        data = read_bytes(path)  # Plain text needs no decoding, and so no second copy.
        return decode(msgspec.Raw(data) if data.isascii() else data.decode("utf-8-sig"), kind)


def read_json_by_id(path: StrPath) -> dict[int, msgspec.Raw]:
    """An object keyed by image or object id, with each entry still to be decoded."""
    entries = {}
    for key, entry in read_json(path, dict[str, msgspec.Raw]).items():
        if not (key.strip().isdecimal() and len(key) < 19) or int(key) in entries:
            raise SixdofError(f"{path}: the key {key[:40]!r} is not an id, or repeats one")
        entries[int(key)] = entry
    return entries


def check_unique_keys(path: StrPath) -> None:
    def check(pairs: list[tuple[str, Any]]) -> None:
        if len(dict(pairs)) < len(pairs):
            key = Counter(key for key, _ in pairs).most_common(1)[0][0]
            raise SixdofError(
                f"the key {key[:40]!r} appears twice in one object, so one would be lost; "
                "join their values in one list"
            )

    with located(path), suppress(json.JSONDecodeError, RecursionError):  # `decode` reports these.
        json.loads(read_text(path), object_pairs_hook=check, parse_int=str)


def as_text(value: Any) -> msgspec.Raw:
    """For an entry that waits to be written: its JSON takes a tenth of the memory."""
    return msgspec.Raw(msgspec.json.encode(value))


def write_json_by_id(path: StrPath, entries: Mapping[int, Any]) -> None:
    """A line for each id, as BOP writes a scene's files."""
    with replacing(path) as partial, partial.open("wb") as file:
        file.write(b"{\n")
        for k, (key, entry) in enumerate(entries.items()):
            file.write(b",\n" * (k > 0) + b'  "%d": %b' % (key, msgspec.json.encode(entry)))
        file.write(b"\n}\n")


def write_json(path: StrPath, value: Any, indent: int = 2) -> None:
    """A negative `indent` leaves out all spaces."""
    write_bytes(path, msgspec.json.format(msgspec.json.encode(value), indent=indent) + b"\n")
