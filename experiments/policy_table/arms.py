"""The augmentations that are compared. Searches get default settings, and are kept under runs/."""

import io
import os
import pickle
import subprocess
import sys
import tarfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from sets import parts_of

from faa import Policy, load_policy, search_policy
from faa.search.settings import AlgorithmSettings
from faa.search.space import default_space

RELEASE = "c1211b7"
_FOLDER = Path("runs", "policy_table").absolute()
_RANDOM_SUB_POLICIES = 500
_SEARCH = "import faa, pickle, sys; faa.search_policy(**pickle.load(sys.stdin.buffer))"


def _arguments(name: str, seed: int, version: str) -> dict[str, Any]:
    """A search reads no test image. It gets some, so that it holds no training image out for testing."""
    train, tuning, _ = parts_of(name)
    run = _FOLDER / version / f"{name}-{seed}"
    return {
        "dataset": (train.pixels, train.labels),
        "groups": train.groups,
        "test": (tuning.pixels, tuning.labels),
        "seed": seed,
        "workers": 1,
        "run": run,
        "out": run.with_suffix(".json"),
    }


def searched(name: str, seed: int) -> Policy:
    return search_policy(**_arguments(name, seed, "searched"))


def released(name: str, seed: int) -> Policy:
    """Searched by version 0.3.0, which is unpacked from the history."""
    code = _FOLDER / RELEASE
    if not code.exists():
        archive = subprocess.check_output(["git", "archive", RELEASE, "faa"], cwd=Path(__file__).parents[2])
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(code, filter="data")
    arguments = _arguments(name, seed, "released")
    if not arguments["out"].exists():
        environment = os.environ | {"PYTHONPATH": str(code)}
        command = [sys.executable, "-c", _SEARCH]
        subprocess.run(command, input=pickle.dumps(arguments), cwd=code, env=environment, check=True)
    return load_policy(arguments["out"])


def with_random_steps(name: str, seed: int) -> Policy:
    """The test of TPE: our flips, crop and strength, with points drawn uniformly from the space that it searches."""
    policy = searched(name, seed)
    space = default_space(parts_of(name).train, AlgorithmSettings())
    rng = np.random.default_rng(seed)
    points = ([dimension.random(rng) for dimension in space.dimensions()] for _ in range(_RANDOM_SUB_POLICIES))
    return policy.model_copy(update={"sub_policies": tuple(space.candidate(point)[0] for point in points)})


ARMS: dict[str, Callable[[str, int], Policy | str]] = {
    "searched": searched,
    "released": released,
    "crop-flip": lambda name, seed: "crop-flip",
    "trivial": lambda name, seed: "trivial",
    "random-steps": with_random_steps,
}
# The ablation of the adaptive strength
STRENGTH_ARMS: dict[str, Callable[[str, int], Policy | str]] = {
    "full-strength": lambda name, seed: searched(name, seed).model_copy(update={"strength": None}),
    "no-strength": lambda name, seed: searched(name, seed).only_symmetries(),
}
