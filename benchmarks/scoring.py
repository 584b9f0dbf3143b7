"""Time and peak memory of `sixdof eval` beside the official toolkit, in one run.

    python benchmarks/scoring.py DATA [--peer 'python bop_toolkit/scripts/{script}.py']

DATA holds `replay/` and `results/`. The peer's command gets the official flags and BOP_PATH. Ours
runs with its kernels compiled; nothing else is cached. Needs Linux or macOS.
"""

import argparse
import json
import shlex
import statistics
import tempfile
from pathlib import Path

from timing import SIXDOF, time_call, time_process, with_bop_path

import sixdof

OURS = f"{shlex.join(SIXDOF)} {{script}}"
JOBS = [
    ("Localization", "eval_bop19_pose", "megapose_lmo-test.csv", "--num_workers 2"),
    ("Localization", "eval_bop19_pose", "megapose_tless-test.csv", "--num_workers 2"),
    ("6D detection", "eval_bop24_pose", "megapose_lmo-test.csv", "--num_workers 2"),
    ("6D detection", "eval_bop24_pose", "megapose_tless-test.csv", "--num_workers 2"),
    ("COCO boxes", "eval_bop22_coco", "maskrcnn_lmo-test.json", "--ann_type bbox"),
    ("COCO masks", "eval_bop22_coco", "maskrcnn_lmo-test.json", "--ann_type segm"),
]


def run(command: str, script: str, name: str, flags: str, data: Path) -> tuple[float, float, dict]:
    """Seconds, peak megabytes of one process, and the scores that the command wrote."""
    with tempfile.TemporaryDirectory() as out:
        words = [*shlex.split(command.format(script=script)), *flags.split(), "--eval_path", out]
        words += ["--result_filenames", name, "--results_path", str(data / "results")]
        words += ["--targets_filename", "test_targets_bop19.json"]
        done = time_process(*words, env=with_bop_path(data / "replay"))
        (written,) = Path(out).glob("*/scores_bop*.json")
        return done.seconds, done.peak_mb, json.loads(written.read_text())


def repeated_call(script: str, name: str, flags: str, data: Path) -> float:
    """Seconds for `score` on a scorer that is already loaded, reading the results file too."""
    kinds = {"eval_bop19_pose": sixdof.Scorer, "eval_bop24_pose": sixdof.DetectionScorer}
    scorer = kinds.get(script, sixdof.CocoScorer)(
        data / "replay" / name.split("_")[1].split("-")[0]
    )
    extra = [] if script in kinds else flags.split()[1:]
    runs = [time_call(lambda: scorer.score(data / "results" / name, *extra)) for _ in range(6)]
    return statistics.median(one.seconds for one in runs[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--peer", help="The official toolkit's command, with {script} in it.")
    options = parser.parse_args()
    data, rows = options.data.resolve(), []
    for _, *job in JOBS:
        ours = [run(OURS, *job, data) for _ in range(4)][1:]
        peer = run(options.peer, *job, data) if options.peer else None
        rows.append((ours + [run(OURS, *job, data) for _ in range(4)], peer))
    print("| Job | Results | Official | Command | From Python | Peak | Largest difference |")
    print("|---" * 7 + "|")
    for (label, *job), (ours, peer) in zip(JOBS, rows, strict=True):
        times = statistics.median(seconds for seconds, _, _ in ours), repeated_call(*job, data)
        cells = [f"{s:.2f} s" + (f" ({peer[0] / s:.1f}x)" if peer else "") for s in times]
        cells = [
            f"{peer[0]:.2f} s" if peer else "-",
            *cells,
            f"{max(mb for _, mb, _ in ours):.0f} MB",
        ]
        gap = peer and max(abs(ours[0][2][key] - value) for key, value in peer[2].items())
        print(f"| {label} | {job[1]} | {' | '.join(cells)} | {f'{gap:.0e}' if peer else '-'} |")


if __name__ == "__main__":
    main()
