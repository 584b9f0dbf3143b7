"""Reading files within a size limit, and writing them whole or not at all."""

import gzip
import io
import os
import shutil
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeAlias

from sixdof.errors import SixdofError, located

StrPath: TypeAlias = str | os.PathLike[str]

LARGEST_FILE_BYTES = 2**31
_LARGEST_EXPANSION = 200
_PARTIAL = ".partial-"
_NAME_KEPT = 50  # Characters of up to four bytes; a file's name may have 255 bytes.


def most_unpacked(packed_bytes: int) -> int:
    """What a file of this size may unpack to."""
    return _LARGEST_EXPANSION * packed_bytes + 2**24


def check_unpacked_size(size: int, packed_bytes: int, most: float = LARGEST_FILE_BYTES) -> None:
    if size > (limit := min(most_unpacked(packed_bytes), most)):
        raise SixdofError(f"it unpacks to {size:,} bytes; the limit is {limit:,}")


def checked_path(path: StrPath) -> Path:
    """`path`, if it is small enough to read."""
    if (size := Path(path).stat().st_size) > LARGEST_FILE_BYTES:
        raise SixdofError(f"the file has {size:,} bytes; the limit is {LARGEST_FILE_BYTES:,}")
    return Path(path)


def read_bytes(path: StrPath) -> bytes:
    """The file's content; unpacked if its name ends in `.gz`."""
    data = checked_path(path).read_bytes()
    if Path(path).suffix.lower() == ".gz":
        data = gunzip(data, min(most_unpacked(len(data)), LARGEST_FILE_BYTES))
    if not data:
        raise SixdofError("the file is empty")
    return data


def gunzip(data: bytes, limit: int) -> bytes:
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(data)) as file:
            if file.seek(limit + 1) > limit:  # Seeking keeps nothing in memory.
                raise SixdofError(f"the file unpacks to over {limit:,} bytes; unpack it first")
            file.seek(0)
            return file.read()
    except (EOFError, zlib.error) as error:
        raise SixdofError(f"the gzip data is damaged ({error})") from None


def read_text(path: StrPath) -> str:
    return read_bytes(path).decode("utf-8-sig")


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None] = ()) -> None:
    """Fail now, and not after a long job, if an output cannot be written or would replace a file
    that the job also reads or writes."""
    used = {path.resolve() for path in inputs if path}
    for path in filter(None, outputs):
        with located(path):
            nearest = next(folder for folder in path.absolute().parents if folder.exists())
            if path.is_dir():
                raise SixdofError("this is a folder; give a file name")
            if not (path.is_char_device() or (nearest.is_dir() and os.access(nearest, os.W_OK))):
                raise SixdofError(f"cannot write in {nearest}")
            if path.resolve() in used:
                raise SixdofError("writing this would replace another file of this command")
        used.add(path.resolve())


@contextmanager
def replacing(path: StrPath, tag: str | None = None) -> Iterator[Path]:
    """Give a name to write a file or folder under. It becomes `path` once it is complete.

    The name is random, or the same for the same `tag`.
    """
    final = Path(path)
    with located(path):
        if os.path.lexists(final) or final.name in ("", ".."):
            if final.is_char_device() or final.is_fifo():  # Such as /dev/stdout.
                yield final
                return
            final = final.resolve()
        ending = final.name[-_NAME_KEPT:]
        partial = final.with_name(f"{_PARTIAL}{tag or os.urandom(4).hex()}-{ending}")
        if not final.parent.is_dir():
            final.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            partial.replace(final)
        except BaseException:
            shutil.rmtree(partial, ignore_errors=True)
            partial.unlink(missing_ok=True)
            raise


def check_free_space(folder: Path, size: int) -> None:
    if size > (free := shutil.disk_usage(folder).free):
        raise SixdofError(f"this needs {size / 1e9:.2f} GB, but {free / 1e9:.2f} GB are free")


def check_new_folder(path: StrPath) -> None:
    folder = Path(path)
    with located(path):
        if folder.exists() and (
            not folder.is_dir() or any(folder.iterdir()) or folder.samefile(".")
        ):
            raise SixdofError("this exists already; name a new folder")


@contextmanager
def new_folder(path: StrPath) -> Iterator[Path]:
    """A folder to fill. Once it is complete, `path`, new or empty until then, gets its content."""
    check_new_folder(path)
    final = Path(path).resolve()
    with ExitStack() as stack:
        with located(path):
            final.parent.mkdir(parents=True, exist_ok=True)
            scratch = stack.enter_context(TemporaryDirectory(prefix=_PARTIAL, dir=final.parent))
            (partial := Path(scratch, "new")).mkdir()
            yield partial
        check_new_folder(path)
        move_into(partial, Path(path))


def move_into(source: Path, target: Path) -> None:
    """Give `target` all that the folder `source` holds, each file whole. Its others stay."""
    with located(target):
        for stray in source.rglob(f"{_PARTIAL}*"):  # From a process that was killed.
            stray.unlink()
        _move(source, target.resolve())


def _move(source: Path, target: Path) -> None:
    if target.is_dir():  # Even an empty one stays: it has its permissions, and may be a mount.
        for path in source.iterdir():
            _move(path, (target / path.name).resolve())
    elif source.stat().st_dev == target.parent.stat().st_dev:
        source.replace(target)
    else:
        with replacing(target, "moved") as partial:
            shutil.rmtree(partial, ignore_errors=True)  # From a process that was killed.
            shutil.move(source, partial)


def write_bytes(path: StrPath, data: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(
            gzip.compress(data, mtime=0) if partial.suffix.lower() == ".gz" else data
        )
