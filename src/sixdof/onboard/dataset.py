"""Models for the objects of a data set's reference scenes."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

from sixdof.errors import SixdofError, holding_warnings, warn
from sixdof.formats.files import StrPath, check_new_folder, new_folder
from sixdof.formats.masks import MASK_KINDS
from sixdof.formats.models import write_models
from sixdof.geometry.model import Model
from sixdof.onboard.reconstruction import MOST_VIEWS, Reconstruction, reconstruct
from sixdof.onboard.sightings import Sighting, reference_scenes, sightings_in, varied
from sixdof.parallel import Progress, counted, spread_jobs


@dataclass
class Onboarded:
    objects: dict[int, Reconstruction] = field(default_factory=dict)
    failed: dict[int, str] = field(default_factory=dict)
    """Why each of the other objects has no model."""
    notes: list[str] = field(default_factory=list)


def onboard_dataset(
    root: StrPath,
    out: StrPath,
    *,
    split: str | None = None,
    sensor: str | None = None,
    objects: Collection[int] | None = None,
    most_views: int = 48,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Onboarded:
    """Write `obj_NNNNNN.ply` for each object, and a `models_info.json`, into the new folder `out`.

    `root` is a data set, one of its splits, or one scene. The default split is the static
    onboarding one, else the training one, else the test one. Of many views, the `most_views` that
    differ most are used. An object that fails does not stop the others.
    """
    if not 1 <= most_views <= MOST_VIEWS:
        raise SixdofError(f"the number of views is {most_views}, expected 1 to {MOST_VIEWS}")
    check_new_folder(out)
    done, found = Onboarded(), defaultdict[int, list[Sighting]](list)
    for scene in reference_scenes(Path(root), split, sensor, done.notes):
        for obj_id, sighting in sightings_in(scene, done.notes):
            found[obj_id].append(sighting)
    if absent := set(objects or ()) - set(found):
        raise SixdofError(f"{root}: no masked view of object {min(absent)}")
    if not found:
        raise SixdofError(f"{root}: no masks named like mask_visib/000000_000000.png")

    wanted = sorted(objects or found)

    def build(sightings: list[Sighting]) -> tuple[Reconstruction | str, list[str]]:
        notes: list[str] = []
        try:
            return _build(sightings, most_views, threads, notes), notes
        except SixdofError as error:
            return str(error), notes

    results = counted(spread_jobs(build, (found[i] for i in wanted), 1), len(wanted), progress)
    for obj_id, (built, notes) in zip(wanted, results, strict=True):
        done.notes += notes
        if isinstance(built, str):
            done.failed[obj_id] = f"object {obj_id}: {built}"
        else:
            complaints = warn(*(f"object {obj_id}: {complaint}" for complaint in built.warnings))
            done.objects[obj_id] = replace(built, warnings=complaints)
    if not done.objects:
        raise SixdofError(done.failed[wanted[0]])
    warn(*(f"{why}; it has no model" for why in done.failed.values()))
    with new_folder(out) as folder:
        write_models(folder, {obj_id: Model(one.mesh) for obj_id, one in done.objects.items()})
    return done


def _build(
    sightings: list[Sighting], most_views: int, threads: int | None, notes: list[str]
) -> Reconstruction:
    posed = [one for one in sightings if one.pose]
    unposed = [one for one in sightings if not one.pose]
    if len(unposed) < len(posed):
        chosen = varied(posed, most_views)
        if unposed:
            notes.append(
                f"{unposed[0].mask} and {len(unposed) - 1} more have no pose, and were left out."
            )
    else:
        chosen = varied(posed, max(most_views // 2, 1)) if posed else []
        chosen += varied(unposed, most_views - len(chosen))

    views, unread = [], []
    for one in chosen:
        try:
            views.append(one.read())
        except SixdofError as error:
            unread.append(str(error))
    if not views:
        raise SixdofError(unread[0])
    try:
        with holding_warnings():
            built = reconstruct(views, threads=threads)
    except SixdofError as error:
        if chosen[0].mask.parent.name.lower().startswith(MASK_KINDS[1]):
            raise
        raise SixdofError(f"{error}; if anything hides the object, give mask_visib") from None
    complaints = [f"{len(unread)} of its views could not be read: {why}" for why in unread[:1]]
    return replace(built, warnings=complaints + built.warnings)
