"""Unpacking zip archives from elsewhere."""

import math
import shutil
import zipfile
import zlib
from pathlib import Path, PureWindowsPath

from sixdof.errors import SixdofError, located
from sixdof.formats.files import check_free_space, check_unpacked_size, replacing

ZIP_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OverflowError)


def checked_entries(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    """Its files. With any other method, Python unpacks past the size that an entry declares."""
    entries = [entry for entry in archive.infolist() if not entry.filename.endswith("/")]
    if {entry.compress_type for entry in entries} - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
        raise SixdofError("the archive is not packed with Deflate, zip's usual method")
    return entries


def unpack(path: Path, folder: Path, top: str) -> int:
    """Unpack into `folder`, without a leading folder named `top`. Gives how many files were there.

    Names that lead outside are refused, links become plain files, and no file is replaced.
    """
    with located(path):
        try:
            with zipfile.ZipFile(path) as archive:
                entries = [(e, folder / _inner(e, top)) for e in checked_entries(archive)]
                new = [(entry, out) for entry, out in entries if not out.exists()]
                size = sum(entry.file_size for entry, _ in new)
                check_unpacked_size(size, path.stat().st_size, math.inf)
                check_free_space(path.parent, size)
                for entry, out in new:
                    with (
                        replacing(out) as partial,
                        partial.open("wb") as file,
                        archive.open(entry) as data,
                    ):
                        shutil.copyfileobj(data, file)
        except SixdofError:
            raise
        except ZIP_DAMAGE as error:
            raise SixdofError(
                f"the archive cannot be unpacked ({error!s:.200}); remove it"
            ) from None
    return len(entries) - len(new)


def _inner(entry: zipfile.ZipInfo, top: str) -> Path:
    name = PureWindowsPath(entry.filename)  # It knows both separators, and drives.
    if name.anchor or not name.parts or any(part == ".." or ":" in part for part in name.parts):
        raise SixdofError(f"the entry {entry.filename[:80]!r} leads out of the folder")
    return Path(*name.parts[len(name.parts) > 1 and name.parts[0].lower() == top :])
