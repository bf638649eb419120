"""Running this faa, or the last release, in a process of its own."""

import io
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import psutil

RELEASE = "c1211b7"
_REPOSITORY = Path(__file__).resolve().parents[2]


class Cost(NamedTuple):
    seconds: float
    gigabytes: float  # the peak proportional set size, summed over faa's and Ray's processes
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.{0 if self.seconds >= 10 else 1}f} s and {self.gigabytes:.1f} GB"


class Checkout(NamedTuple):
    folder: Path  # its working folder, with its own cache and runs

    def python(self, *arguments: str) -> Cost:
        self.folder.mkdir(exist_ok=True)
        environment = os.environ | {"PYTHONPATH": str(self.folder), "FAA_CACHE": str(self.folder / "cache")}
        peak = 0
        with tempfile.TemporaryFile("w+") as output:
            began = time.perf_counter()
            process = psutil.Popen([sys.executable, *arguments], stdout=output, env=environment, cwd=self.folder)
            while process.poll() is None:
                with suppress(psutil.NoSuchProcess):
                    family = [process, *process.children(recursive=True)]
                    peak = max(peak, sum(each.memory_full_info().pss for each in family))
                with suppress(psutil.TimeoutExpired):
                    process.wait(1)
            seconds = time.perf_counter() - began
            if process.returncode:
                raise subprocess.CalledProcessError(process.returncode, process.args)
            output.seek(0)
            return Cost(seconds, peak / 1e9, output.read())

    def faa(self, command: str) -> Cost:
        return self.python("-m", "faa", *command.split())


def current() -> Checkout:
    return Checkout(Path("current").absolute())


@cache
def release() -> Checkout:
    folder = Path("release").absolute()
    archive = subprocess.check_output(["git", "archive", RELEASE, "faa", "policies"], cwd=_REPOSITORY)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    (folder / "policies").rename(folder / "faa" / "policies")
    checkout = Checkout(folder)
    checkout.python("-c", "import faa; faa.PolicyTransform('random')")  # compiles its kernels
    return checkout


def both() -> tuple[Checkout, Checkout]:
    return release(), current()
