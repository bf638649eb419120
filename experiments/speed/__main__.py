"""The speed table of docs/results.md: faa beside its last release, its peers and bare networks, measured in one run.

    pip install -e '.[benchmarks]'
    python experiments/speed

Needs a clone with its history, Linux, and a quiet machine; and cifar10, clothing and camvid in $FAA_DATA.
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
import photos
import scaling
import steps
import targets
import torch

from faa.devices import has_fast_bfloat16

PARTS = {
    "search": commands.search_rows,
    "pretrained": commands.pretrained_rows,
    "compare": commands.compare_rows,
    "eval": commands.eval_rows,
    "network": steps.rows,
    "policy": peers.rows,
    "targets": targets.rows,
    "predict": photos.rows,
    "start": commands.start_rows,
    "scaling": scaling.rows,
    "scaling-photos": scaling.photo_rows,
}
LIBRARIES = ("torch", "torchvision", "numba", "pillow", "timm", "kornia", "albumentations")


def machine() -> str:
    name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    precision = "bfloat16" if has_fast_bfloat16(torch.device("cpu")) else "float32"
    libraries = ", ".join(f"{library} {version(library)}" for library in LIBRARIES)
    return f"{len(os.sched_getaffinity(0))} cores of {name[1] if name else 'a CPU'}, in {precision}; {libraries}."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parts = parser.parse_args().parts
    if "FAA_DATA" not in os.environ:
        sys.exit("Set FAA_DATA to the folder that holds the data sets.")
    os.environ["FAA_DATA"] = str(Path(os.environ["FAA_DATA"]).resolve())
    print(f"{machine()}\n\n| Work | Measured |\n|---|---|")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ["FAA_CACHE"] = str(Path(folder, "cache"))
        for part in parts:
            for row in PARTS[part]():
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
