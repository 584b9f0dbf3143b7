"""A BOP data set on disk."""

from pathlib import Path

from sixdof.errors import SixdofError
from sixdof.formats.bop_schema import CameraEntry
from sixdof.formats.files import StrPath
from sixdof.formats.json_files import read_json
from sixdof.formats.layout import (
    choose_sensor,
    choose_split,
    folder_name,
    listing,
    scene_folders,
    split_folders,
)
from sixdof.formats.models import ModelFolder, mesh_files
from sixdof.formats.scene import Scene


class Dataset:
    """One split of a data set in BOP's layout. Everything about it comes from its files.

    `split` is a folder's name (`val`, `test_kinect`) or its start. The default is the test split,
    else the validation split, else the only one. `sensor` picks one of several in each scene, as in
    BOP-Industrial; the default is the benchmark's own. `models` is a folder of meshes to use in
    place of the data set's.
    """

    def __init__(
        self,
        root: StrPath,
        split: str | None = None,
        *,
        sensor: str | None = None,
        models: StrPath | None = None,
    ) -> None:
        self.root = Path(root)
        self.name = folder_name(self.root)
        self._entries = listing(self.root)
        folder = choose_split(self.root, split)
        self.split = folder.name
        self._split_folder = folder
        self._scenes = scene_folders(folder)
        self._models = Path(models) if models else None
        self.sensor = choose_sensor(next(iter(self._scenes.values())), sensor)
        kind = self.sensor or self.split.lower().partition("_")[2]
        camera = self._entries.get(f"camera_{kind}.json") or self._entries.get("camera.json")
        self._camera = read_json(camera, CameraEntry) if camera else CameraEntry()

    @property
    def scene_ids(self) -> list[int]:
        return list(self._scenes)

    def scene(self, scene_id: int) -> Scene:
        """The scene's reader. It holds the JSON files that it has read, so keep it while needed."""
        if scene_id not in self._scenes:
            raise SixdofError(f"{self._split_folder / f'{scene_id:06d}'}: the scene is missing")
        return Scene(self._scenes[scene_id], self._camera, self.sensor)

    def models(self, *, for_scoring: bool = False) -> ModelFolder:
        """`models_eval` for scoring, else `models` or `models_cad`; failing that, any other."""
        best = ["models_eval"] * for_scoring + ["models", "models_cad", "models_eval"]
        names = dict.fromkeys([*best, *(n for n in self._entries if "models" in n)])
        folders = [path for name in names if (path := self._entries.get(name)) and path.is_dir()]
        if self._models:
            return ModelFolder(self._models, folders, textures=not for_scoring)
        for folder in folders:
            # A models_eval that has lost its meshes is damaged, not absent.
            if mesh_files(folder) or (folder.name.lower() == best[0] and listing(folder)):
                return ModelFolder(folder, folders, textures=not for_scoring)
        missing = self.root / (folders[0].name if folders else "models") / "obj_NNNNNN.ply"
        raise SixdofError(f"{missing}: the data set's meshes are missing")

    def targets_path(self, given: StrPath | None = None, *, detection: bool = False) -> Path | None:
        """The `given` targets file (a path, or a name in the data set), else the split's own."""
        if given is not None:
            return Path(given) if Path(given).exists() else self.root / given
        return next(
            filter(None, map(self._entries.get, targets_names(self.split, detection))), None
        )

    def __repr__(self) -> str:
        return f"Dataset({str(self.root)!r}, split={self.split!r})"


def targets_names(split: str, detection: bool = False) -> list[str]:
    """What a split's targets file may be called, the best first."""
    kinds = dict.fromkeys((split.lower(), split.lower().partition("_")[0]))
    years = (24, 19) if detection else (19, 24)
    return [f"{kind}_targets_bop{year}.json" for kind in kinds for year in years]


def splits_of(root: StrPath, split: str | None, sensor: str | None) -> list[Dataset]:
    """Each split of a data set, or just the one that is named."""
    names = [] if split else split_folders(Path(root))
    return [Dataset(root, name, sensor=sensor) for name in names] or [
        Dataset(root, split, sensor=sensor)
    ]


def as_dataset(value: Dataset | StrPath) -> Dataset:
    return value if isinstance(value, Dataset) else Dataset(value)
