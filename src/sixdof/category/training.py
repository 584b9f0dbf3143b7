"""Training a category model, as users call it."""

from collections.abc import Collection
from pathlib import Path

from sixdof.category.recipe import Category, Recipe, checked_recipe
from sixdof.category.sources import open_source
from sixdof.extras import require
from sixdof.formats.archives import check_archive_name
from sixdof.formats.files import StrPath, check_outputs
from sixdof.parallel import Progress


def train_categories(
    out: StrPath,
    data: StrPath | None = None,
    recipe: Recipe | None = None,
    *,
    split: str | None = None,
    up: str = "y",
    symmetric: Collection[str] | None = None,
    device: str | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> list[Category]:
    """Train a model into the `.npz` file `out`, and give its categories.

    `data` is a folder with a folder of aligned meshes for each category, whose `up` axis is y or z;
    or a NOCS data set; or None for generated household objects. `symmetric` names the
    categories that are round about that axis; by default it is measured. The state is saved beside
    `out` every minute, and the same call goes on from there.
    """
    require("learn", "training")
    from sixdof.category.learn.run import train_into
    from sixdof.category.learn.trainer import Feed

    check_archive_name(out, "category model")
    check_outputs([Path(out)])
    recipe, source = checked_recipe(recipe or Recipe()), open_source(data, split, up, symmetric)
    train_into(Path(out), recipe, Feed(source), device, threads, progress)
    return list(source.categories)
