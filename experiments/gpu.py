"""All that needs a GPU, in parts of under nine minutes each. Only `four-worker-search` needs Ray.

    python experiments/gpu.py              # every part
    python experiments/gpu.py case1 case2
    python experiments/gpu.py --rehearse   # on the CPU at a tiny size, into a temporary folder

Needs cifar10 and cifar100 in $FAA_DATA. Rows go to gpu_speed.csv and yoto_full.csv in --results. A case that its
time cuts short continues from its run folder when it is started again.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import torch
from yoto_table import CASES

HERE = Path(__file__).resolve().parent
LIMIT = 520  # seconds, for one part
TIMED = {
    "search": "search --dataset cifar10 --folds 5",
    "four-worker-search": "search --dataset cifar10 --folds 5 --workers 4",
    "paper-search": "search --dataset cifar10 --preset paper",
    "train": "train --policy cifar10 --yoto",
}
TINY = {
    "search": "--subset 200 --folds 1 --rounds 1 --trials 2 --top 1 --epochs 1 --width 4",
    "train": "--subset 200 --epochs 1 --width 4",
    "case": "--size scaled --epochs 1 --width 4",
}
PARTS = ("tests", *TIMED, *CASES)


def finishes(*arguments: str | Path, folder: str | Path = ".") -> bool:
    try:
        subprocess.run([sys.executable, *arguments], cwd=folder, timeout=LIMIT, check=True)
    except subprocess.TimeoutExpired:
        return False
    return True


def time_command(part: str, results: Path, rehearse: bool) -> bool:
    """In a folder of its own, so that no earlier run is continued."""
    command = f"{TIMED[part]} {TINY[part.split('-')[-1]]}" if rehearse else TIMED[part]
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        finished = finishes("-m", "faa", *command.split(), folder=folder)
        seconds = time.perf_counter() - began
    row = {
        "command": command,
        "seconds": round(seconds, 1),
        "finished": finished,
        "device": torch.cuda.get_device_name() if torch.cuda.is_available() else "cpu",
        "torch": torch.__version__,
    }
    file = results / "gpu_speed.csv"
    pd.DataFrame([row]).to_csv(file, mode="a", header=not file.exists(), index=False)
    print(file.read_text())
    return finished


def run_part(part: str, results: Path, folder: Path, rehearse: bool) -> bool:
    if part == "tests":
        return finishes("-m", "pytest", "-q", HERE.parent / "tests" / "test_gpu.py")
    if part in TIMED:
        return time_command(part, results, rehearse)
    size = TINY["case"] if rehearse else "--size full"
    options = ["--cases", part, "--arms", "YOTO", "post-hoc", "--seeds", "0", *size.split()]
    return finishes(HERE / "yoto_table.py", *options, "--results", results / "yoto_full.csv", folder=folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help=", ".join(PARTS))
    parser.add_argument("--rehearse", action="store_true")
    parser.add_argument("--results", type=Path, default=HERE / "results")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"There is no part {min(unknown)}. Choose from {', '.join(PARTS)}.")
    if not (arguments.rehearse or torch.cuda.is_available()):
        parser.error("There is no CUDA device. Pass --rehearse.")
    if "FAA_DATA" not in os.environ:
        parser.error("Set FAA_DATA to the folder that holds cifar10 and cifar100.")
    os.environ["FAA_DATA"] = str(Path(os.environ["FAA_DATA"]).resolve())
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) if arguments.rehearse else Path.cwd()
        results = folder if arguments.rehearse else arguments.results.resolve()
        results.mkdir(parents=True, exist_ok=True)
        parts = arguments.parts or PARTS
        unfinished = [part for part in parts if not run_part(part, results, folder, arguments.rehearse)]
    if unfinished:
        sys.exit(f"Time ran out in: {' '.join(unfinished)}. Start those again.")


if __name__ == "__main__":
    main()
