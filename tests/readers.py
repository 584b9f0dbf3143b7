"""Each reader by the name of its file. As a program, it reads files under caps on memory and time.

That prints a line of JSON for each file: its name, what came of it, and the megabytes it took.
"""

import json
import os
import sys
from pathlib import Path

import sixdof
from sixdof.category.storage import load_model
from sixdof.formats import camera_file, coco, images, models, nocs_results, records, targets, zips
from sixdof.formats.pickle_scan import check_pickle
from sixdof.formats.textures import read_texture


def mesh(path):
    found = sixdof.read_mesh(path)
    return found, read_texture(path, found)


def masks(path):
    found = [one.mask() for one in coco.read_coco_results(path)]
    return [mask.as_mask(mask.size) for mask in found if mask and len(mask.size) == 2]


def shard(path):
    return list(records.read_records(path.parent, None, lambda *_: True, set()))


def info(path):
    path.with_suffix(".obj").write_text("v 0 0 0\nv 10 0 0\nv 0 10 0\nf 1 2 3")
    return models.read_model_with(path.with_suffix(".obj"), path)


READERS = {
    "mesh": mesh,
    "depth": sixdof.read_depth,
    "rgb": sixdof.read_rgb,
    "ids": images.read_instance_masks,
    "camera": sixdof.read_camera,
    "pose": camera_file.read_pose,
    "results": sixdof.read_results,
    "coco": masks,
    "targets": targets.read_targets,
    "info": info,
    "nocs": nocs_results.read_nocs_results,
    "prepared": sixdof.load_prepared,
    "category": load_model,
    "archive": lambda path: zips.unpack(path, path.parent / "unpacked", "top"),
    "shard0": shard,
}


def read(path):
    return READERS[path.name.partition(".")[0]](path)


def read_capped(path, megabytes=1000, seconds=10):
    import resource

    def peak_mb():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000

    held = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (held + megabytes * 10**6,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    before, outcome = peak_mb(), "read"
    try:
        read(path)
    except Exception as error:
        outcome = f"{type(error).__name__}: {error}"
    print(json.dumps([str(path), outcome, peak_mb() - before]), flush=True)


if __name__ == "__main__":
    import scipy.spatial  # noqa: F401  Loaded once, outside the caps.
    import trimesh  # noqa: F401

    check_pickle(b"N.")
    for name in sys.argv[1:]:
        if not os.fork():
            read_capped(Path(name))
            os._exit(0)
        if status := os.wait()[1]:
            print(json.dumps([name, f"killed with status {status}", 0]), flush=True)
