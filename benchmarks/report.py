"""Time, peak memory and size of `sixdof report`, also at ten times LM-O's size.

    python benchmarks/report.py DATA

DATA holds `replay/`, `results/` and `nocs/`. Kernels are compiled first. Needs Linux or macOS.
"""

import argparse
import json
import statistics
import tempfile
from pathlib import Path

from timing import SIXDOF, time_process


def tenfold(root: Path, results: Path, folder: Path) -> tuple[Path, Path]:
    """A data set of one scene, and its results, with that scene under ten ids."""
    (copy := folder / "tenfold").mkdir()
    (copy / "test").mkdir()
    for name in ("models", "models_eval"):
        (copy / name).symlink_to(root / name)
    (scene,) = (root / "test").iterdir()
    for k in range(10):
        (copy / "test" / f"{k:06d}").symlink_to(scene)
    targets = json.loads((root / "test_targets_bop19.json").read_text())
    rows = [row | {"scene_id": k} for k in range(10) for row in targets]
    (copy / "test_targets_bop19.json").write_text(json.dumps(rows))
    header, *lines = results.read_text().splitlines()
    lines = [f"{k},{line.partition(',')[2]}" for k in range(10) for line in lines]
    (folder / "tenfold.csv").write_text("\n".join([header, *lines]))
    return copy, folder / "tenfold.csv"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    data = options.data.resolve()
    lmo, results = data / "replay/lmo", data / "results"
    poses = results / "megapose_lmo-test.csv"
    print("| Results | Task | Time | Peak | File |\n" + "|---" * 5 + "|")
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "report.html")
        large, many = tenfold(lmo, poses, Path(folder))
        for label, task, dataset, files in [
            ("LM-O", "localization", lmo, [poses]),
            ("LM-O", "detection", lmo, [poses]),
            ("LM-O", "segm", lmo, [results / "maskrcnn_lmo-test.json"]),
            (
                "T-LESS, two methods",
                "localization",
                data / "replay/tless",
                results.glob("*_tless*"),
            ),
            ("NOCS, 300 images", "nocs", None, [data / "nocs/scoring/inputs.json"]),
            ("LM-O ten times", "localization", large, [many]),
            ("LM-O ten times", "detection", large, [many]),
        ]:
            words = [*files, "--task", task, "--out", out, *["--dataset", dataset] * bool(dataset)]
            runs = [time_process(*SIXDOF, "report", *words) for _ in range(options.runs + 1)][1:]
            seconds = statistics.median(one.seconds for one in runs)
            peak = max(one.peak_mb for one in runs)
            size = out.stat().st_size / 1e6
            print(
                f"| {label} | {task} | {seconds:.1f} s | {peak:.0f} MB | {size:.2f} MB |",
                flush=True,
            )


if __name__ == "__main__":
    main()
