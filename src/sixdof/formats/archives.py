"""sixdof's own files: NumPy archives of plain arrays, marked with a format version."""

import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sixdof.errors import SixdofError, located
from sixdof.formats.files import LARGEST_FILE_BYTES, StrPath, replacing

SUFFIX = ".npz"
_DAMAGE = (zipfile.BadZipFile, zlib.error, KeyError, ValueError, TypeError, EOFError, MemoryError)


def check_archive_name(path: StrPath, kind: str) -> None:
    if Path(path).suffix.lower() != SUFFIX:
        raise SixdofError(f"{path}: end a {kind}'s name in {SUFFIX}")


def write_arrays(path: StrPath, arrays: Mapping[str, Any], *, compress: bool = False) -> None:
    with replacing(path) as partial, partial.open("wb") as file:
        (np.savez_compressed if compress else np.savez)(file, **arrays)


@contextmanager
def open_arrays(
    path: StrPath, kind: str, mark: str, version: int
) -> Iterator[Mapping[str, NDArray[Any]]]:
    """The arrays, without running any code. A missing or misshapen one is reported as damage."""
    with located(path):
        try:
            with zipfile.ZipFile(path) as archive:
                if sum(entry.file_size for entry in archive.infolist()) > LARGEST_FILE_BYTES:
                    raise SixdofError(f"the archive holds over {LARGEST_FILE_BYTES:,} bytes")
            with np.load(path, allow_pickle=False) as arrays:
                if (found := int(arrays[mark])) != version:
                    raise SixdofError(f"the format version is {found}; upgrade sixdof to open it")
                yield arrays
        except SixdofError:
            raise
        except _DAMAGE as error:
            raise SixdofError(f"this is no {kind}, or a damaged one ({error})") from None
