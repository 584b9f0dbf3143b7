"""sixdof's own files: NumPy archives of plain arrays, marked with a format version."""

import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sixdof.errors import SixdofError, located
from sixdof.formats.files import StrPath, check_unpacked_size, checked_path, replacing
from sixdof.formats.zips import ZIP_DAMAGE, checked_entries

SUFFIX = ".npz"
_DAMAGE = (*ZIP_DAMAGE, LookupError, TypeError, SyntaxError, TokenError, MemoryError)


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
            arrays = _read_arrays(checked_path(path))
            if (found := int(arrays[mark])) != version:
                raise SixdofError(f"the format version is {found}; upgrade sixdof to open it")
            yield arrays
        except SixdofError:
            raise
        except _DAMAGE as error:
            raise SixdofError(f"this is no {kind}, or a damaged one ({error!s:.200})") from None


def _read_arrays(path: Path) -> dict[str, NDArray[Any]]:
    arrays = {}
    with zipfile.ZipFile(path) as archive:
        entries = [entry for entry in checked_entries(archive) if entry.filename.endswith(".npy")]
        check_unpacked_size(sum(entry.file_size for entry in entries), path.stat().st_size)
        for entry in entries:
            with archive.open(entry) as file:
                array = np.lib.format.read_array(file, allow_pickle=False)
            # An array of no bytes can still have endless rows.
            if array.dtype.kind not in "biuf" or max(array.shape, default=0) > entry.file_size:
                raise ValueError(f"{entry.filename} is {array.dtype} {array.shape}")
            arrays[entry.filename.removesuffix(".npy")] = array
    return arrays
