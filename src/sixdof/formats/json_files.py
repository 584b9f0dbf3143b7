"""JSON files, checked against a type as they are read."""

from typing import Any, TypeVar

import msgspec

from sixdof.errors import SixdofError, located
from sixdof.formats.files import StrPath, read_text, write_bytes

T = TypeVar("T")


def decode(text: str | msgspec.Raw, kind: type[T]) -> T:
    """Parse JSON as `kind`. Numbers in quotes and whole floats are converted."""
    try:
        return msgspec.json.decode(text, type=kind, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        raise SixdofError(str(error)) from None


def read_json(path: StrPath, kind: type[T]) -> T:
    with located(path):
        return decode(read_text(path), kind)


def read_json_by_id(path: StrPath) -> dict[int, msgspec.Raw]:
    """An object keyed by image or object id, with each entry still to be decoded."""
    entries = {}
    for key, entry in read_json(path, dict[str, msgspec.Raw]).items():
        if not (key.strip().isdecimal() and len(key) < 19) or int(key) in entries:
            raise SixdofError(f"{path}: the key {key[:40]!r} is not an id, or repeats one")
        entries[int(key)] = entry
    return entries


def write_json(path: StrPath, value: Any) -> None:
    write_bytes(path, msgspec.json.format(msgspec.json.encode(value), indent=2) + b"\n")
