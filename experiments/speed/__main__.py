"""The speed table of docs/results.md: faa beside its peers and baselines, measured in one run.

    pip install -e '.[benchmarks]'
    python experiments/speed

Needs cifar10 in $FAA_DATA, Linux, and a quiet machine. It takes about 20 minutes on two cores.
"""

import argparse
import os
import re
import sys
import tempfile
from contextlib import chdir
from importlib.metadata import version
from pathlib import Path

import commands
import peers
import searches
import steps
import torch
import trials
from stopwatch import Row

from faa.devices import has_fast_bfloat16

PARTS = {
    "search": searches.rows,
    "trial": trials.rows,
    "policy": peers.rows,
    "training": steps.rows,
    "help": commands.help_rows,
    "gpu": commands.gpu_rows,
}
LIBRARIES = ("torch", "torchvision", "numba", "pillow", "timm", "kornia", "albumentations")


def machine() -> str:
    name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    precision = "bfloat16" if has_fast_bfloat16(torch.device("cpu")) else "float32"
    libraries = ", ".join(f"{library} {version(library)}" for library in LIBRARIES)
    return f"{len(os.sched_getaffinity(0))} cores of {name[1] if name else 'a CPU'}, in {precision}; {libraries}."


def line(row: Row) -> str:
    return f"| {row.work} | {row.measured} | {row.target} | {({True: 'Yes', False: '**No**', None: ''})[row.met]} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parts = parser.parse_args().parts
    if "FAA_DATA" not in os.environ:
        sys.exit("Set FAA_DATA to the folder that holds cifar10.")
    os.environ["FAA_DATA"] = str(Path(os.environ["FAA_DATA"]).resolve())
    print(f"{machine()}\n\n| Work | Measured | Target | Met |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ["FAA_CACHE"] = str(Path(folder, "cache"))  # so that the first search finds it empty
        for part in parts:
            for row in PARTS[part]():
                print(line(row), flush=True)


if __name__ == "__main__":
    main()
