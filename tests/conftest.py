import os
import re
import shlex
import zlib

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, settings
from PIL import Image

from faa import InputError
from faa.cli.app import main
from faa.data.loading import load_data
from faa.data.settings import DataSettings
from faa.progress import Progress

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

GPUS = [
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")),
    pytest.param("mps", marks=pytest.mark.skipif(not torch.backends.mps.is_available(), reason="no Apple GPU")),
]


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Every test has an empty working folder and data folder, and the same random state."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FAA_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("FAA_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("COLUMNS", "120")
    torch.manual_seed(0)


@pytest.fixture(autouse=True, scope="session")
def one_thread():
    torch.set_num_threads(1)  # the tests' tensors are tiny, and threads would only wait for each other


class Heard(Progress):
    """Keeps all that was said."""

    text = ""

    def say(self, message):
        self.text += message + "\n"

    warn = say


@pytest.fixture
def heard():
    return Heard()


@pytest.fixture
def faa(monkeypatch, capsys):
    """Runs the command in this process, and returns its exit code, standard output and standard error."""

    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["faa", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


def load(dataset, heard=None, **settings):
    return load_data(dataset, DataSettings(**settings), heard or Heard())


def advice(dataset, **settings):
    """Loading must stop. Return the settings that each flag in its message makes, beside those that were given."""
    with pytest.raises(InputError) as stop:
        load(dataset, **settings)
    flags = re.findall(r"(?:[Pp]ass|as in|or) --([a-z-]+) ('[^']*'|\S+?)(?=[.,]?(?: |$))", str(stop.value))
    values = ((name.replace("-", "_"), shlex.split(value)[0]) for name, value in flags)
    return [settings | {name: int(value) if value.isdecimal() else value} for name, value in values]


def write_photos(root, names, side=24):
    """A different picture under each name."""
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        photo(side, side, seed=zlib.crc32(os.fsencode(name))).save(root / name)
    return root


def photo(width=32, height=32, mode="RGB", seed=0):
    """Smooth colour with some grain, short of full contrast, so that every operation changes it."""
    rng = np.random.default_rng(seed)
    smooth = Image.fromarray(rng.integers(30, 220, (5, 5, 3), dtype=np.uint8)).resize((width, height), Image.BILINEAR)
    return Image.fromarray((np.asarray(smooth) + rng.integers(-20, 20, (height, width, 3))).astype(np.uint8)).convert(
        mode
    )


def write_folder(root, counts, seed=0, side=12):
    """An image folder whose classes, given as {name: count}, differ in brightness."""
    rng = np.random.default_rng(seed)
    for index, (name, count) in enumerate(counts.items()):
        (root / name).mkdir(parents=True)
        for number in range(count):
            pixels = rng.integers(0, 50, (side, side, 3)) + 200 * index // len(counts)
            Image.fromarray(pixels.astype(np.uint8)).save(root / name / f"{number}.png")
    return root
