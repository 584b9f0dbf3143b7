"""Fetching public data sets from Hugging Face."""

import hashlib
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from sixdof.errors import SixdofError, located
from sixdof.formats.files import StrPath, check_free_space
from sixdof.formats.zips import unpack
from sixdof.parallel import Progress, shifted

_INDUSTRYSHAPES = "industryshapes"
_WORK_FOLDER = ".download"
_ARCHIVE = re.compile(r"(?:bop_format/)?[A-Za-z0-9]+_(\w+)\.(zip|z\d\d)", re.ASCII)


class Archive(NamedTuple):
    part: str
    """Such as `models` or `test_bop19`."""
    path: str
    size: int
    sha256: str | None


@dataclass(frozen=True)
class Offer:
    """What the hub has of a data set, at one revision."""

    name: str
    repository: str
    revision: str
    page: str
    licence: str
    archives: list[Archive]
    endpoint: str

    @property
    def parts(self) -> list[str]:
        return list(dict.fromkeys(archive.part for archive in self.archives))

    def default_parts(self) -> list[str]:
        """What scoring needs: the models, and the smallest test split or a validation split."""
        if self.name == _INDUSTRYSHAPES:
            return [part for part in self.parts if "test" in part or "models" in part]
        tests = [part for part in self.parts if part.startswith("test")]
        tests = [part for part in tests if "bop" in part] or tests
        checks = [part for part in self.parts if part.startswith("val")]
        one_sensor = [
            [p for p in parts if "kinect" not in p and "canon" not in p]
            for parts in (tests, checks)
        ]
        return (
            [part for part in ("base", "models") if part in self.parts]
            + one_sensor[0]
            + one_sensor[1]
        )


@dataclass
class Downloaded:
    folder: Path
    offer: Offer
    parts: list[str]
    notes: list[str] = field(default_factory=list)


def look_up(name: str, endpoint: str | None = None) -> Offer:
    """Ask the hub, or the mirror at `endpoint` or `HF_ENDPOINT`, for a data set's archives."""
    from huggingface_hub import HfApi

    name = name.lower().replace("-", "")
    if not re.fullmatch(r"[a-z0-9]{1,40}", name):
        raise SixdofError(
            f"{name!r} is no data set's name; give one like lmo, tless or industryshapes"
        )
    repository = "POSE-Lab/IndustryShapes" if name == _INDUSTRYSHAPES else f"bop-benchmark/{name}"
    api = HfApi(endpoint)
    try:
        info = api.dataset_info(repository, files_metadata=True, timeout=60)
    except Exception as error:  # Each HTTP client that the hub's library has used raises its own.
        raise SixdofError(
            f"{repository} could not be looked up at {api.endpoint} ({error!s:.200})"
        ) from None
    archives = [
        Archive(
            match[1].lower(), file.rfilename, file.size or 0, file.lfs.sha256 if file.lfs else None
        )
        for file in info.siblings or []
        if (match := _ARCHIVE.fullmatch(file.rfilename))
    ]
    if not archives:
        raise SixdofError(f"{repository} has no zip archives in BOP's layout")
    licence = getattr(info.card_data, "license", None) or "not stated on the hub"
    page = f"{api.endpoint}/datasets/{repository}"
    return Offer(name, repository, info.sha or "main", page, str(licence), archives, api.endpoint)


def download_dataset(
    name: str,
    folder: StrPath = ".",
    parts: Collection[str] | None = None,
    *,
    endpoint: str | None = None,
    announce: Callable[[Offer, list[Archive]], None] | None = None,
    progress: Progress | None = None,
) -> Downloaded:
    """Fetch and unpack a BOP data set or IndustryShapes into `folder/name`.

    The same call goes on where an earlier one stopped, and replaces no file. `announce` is told
    the licence and the archives before any is fetched. `progress` counts bytes.
    """
    offer = look_up(name, endpoint)
    chosen = [part.lower() for part in parts] if parts else offer.default_parts()
    if unknown := set(chosen) - set(offer.parts):
        raise SixdofError(
            f"{offer.name} has no part {min(unknown)}; it has {', '.join(offer.parts)}"
        )
    root = Path(folder, offer.name)
    work, done = root / _WORK_FOLDER, Downloaded(root, offer, chosen)
    wanted = [
        a for a in offer.archives if a.part in chosen and not (work / f"{a.part}.done").exists()
    ]
    if announce:
        announce(offer, wanted)
    total, before = sum(archive.size for archive in wanted), 0
    for part in dict.fromkeys(archive.part for archive in wanted):
        files = []
        for archive in (archive for archive in wanted if archive.part == part):
            files.append(_fetch(offer, archive, work, shifted(progress, before, total)))
            before += archive.size
        if len(files) > 1:
            last = next(file for file in files if file.suffix == ".zip")
            done.notes.append(f"{last} is a split archive: unpack it into {root} with 7z.")
            continue
        # Scene ids repeat between the archives of IndustryShapes, so each has a folder.
        kept = unpack(files[0], root / part if offer.name == _INDUSTRYSHAPES else root, offer.name)
        done.notes += [f"{part}: kept {kept} files that were there already."] * bool(kept)
        (work / f"{part}.done").touch()
        files[0].unlink()
    return done


def _fetch(offer: Offer, archive: Archive, work: Path, progress: Progress | None) -> Path:
    """The hub's own download starts anew in each process, so this asks for the rest by range."""
    from huggingface_hub import get_session, hf_hub_url
    from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

    final = work / Path(archive.path).name
    if final.exists() and final.stat().st_size == archive.size:
        return final
    version = hashlib.sha256((archive.sha256 or offer.revision).encode()).hexdigest()[:12]
    partial = work / f"{final.name}.{version}.part"
    url = hf_hub_url(
        offer.repository,
        archive.path,
        repo_type="dataset",
        revision=offer.revision,
        endpoint=offer.endpoint,
    )
    with located(final):
        work.mkdir(parents=True, exist_ok=True)
        with partial.open("ab") as file:
            check_free_space(work, archive.size - file.tell())
            if file.tell() < archive.size:
                headers = build_hf_headers() | {
                    "Range": f"bytes={file.tell()}-",
                    "Accept-Encoding": "identity",
                }
                request = get_session().stream(
                    "GET", url, headers=headers, follow_redirects=True, timeout=60
                )
                _receive(request, file, archive.size, progress)
        with partial.open("rb") as file:
            intact = archive.sha256 in (None, hashlib.file_digest(file, "sha256").hexdigest())
        if not intact or partial.stat().st_size != archive.size:
            partial.unlink()
            raise SixdofError("the download is damaged, and was removed; run the command again")
        return partial.replace(final)


def _receive(request: Any, file: Any, size: int, progress: Progress | None) -> None:
    try:
        with request as response:
            response.raise_for_status()
            if response.status_code != 206:  # The server ignores ranges.
                file.truncate(0)
                file.seek(0)
            for chunk in response.iter_bytes():
                file.write(chunk)
                if file.tell() > size:
                    return
                if progress:
                    progress(file.tell(), size)
    except Exception as error:  # As in `look_up`.
        reason = str(error).partition(" for url")[0]  # A redirected address holds a signature.
        raise SixdofError(
            f"the download stopped ({reason:.200}); run the command again to go on"
        ) from None
