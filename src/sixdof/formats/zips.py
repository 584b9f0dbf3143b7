"""Unpacking zip archives from elsewhere."""

import shutil
import zipfile
import zlib
from pathlib import Path, PureWindowsPath

from sixdof.errors import SixdofError, located
from sixdof.formats.files import LARGEST_EXPANSION, check_free_space, replacing


def unpack(path: Path, folder: Path, top: str) -> int:
    """Unpack into `folder`, without a leading folder named `top`. Gives how many files were there.

    Names that lead outside are refused, links become plain files, and no file is replaced.
    """
    with located(path):
        try:
            with zipfile.ZipFile(path) as archive:
                entries = [
                    (e, folder / _inner(e, top)) for e in archive.infolist() if not e.is_dir()
                ]
                new = [(entry, out) for entry, out in entries if not out.exists()]
                size = sum(entry.file_size for entry, _ in new)
                if size > (limit := LARGEST_EXPANSION * path.stat().st_size + 2**24):
                    raise SixdofError(f"it unpacks to {size:,} bytes; the limit is {limit:,}")
                check_free_space(path.parent, size)
                for entry, out in new:
                    with (
                        replacing(out) as partial,
                        partial.open("wb") as file,
                        archive.open(entry) as data,
                    ):
                        shutil.copyfileobj(data, file)
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise SixdofError(f"the archive cannot be unpacked ({error}); remove it") from None
    return len(entries) - len(new)


def _inner(entry: zipfile.ZipInfo, top: str) -> Path:
    name = PureWindowsPath(entry.filename)  # It knows both separators, and drives.
    if name.anchor or not name.parts or any(part == ".." or ":" in part for part in name.parts):
        raise SixdofError(f"the entry {entry.filename[:80]!r} leads out of the folder")
    return Path(*name.parts[len(name.parts) > 1 and name.parts[0].lower() == top :])
