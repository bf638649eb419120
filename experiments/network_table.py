"""The table of docs/results.md on searches with a trained network, or with masks and boxes.

    python experiments/network_table.py

$FAA_DATA must hold cifar10, clothing, CamVid and bccd. Rows that the results file holds are not run again.
"""

import argparse
import os
import tempfile
from collections.abc import Callable
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from annotated_sets import bccd

from faa import search_policy, train_model
from faa.data.loading import load_data
from faa.data.settings import DataSettings
from faa.progress import Progress
from faa.search.evidence import read_gains

ROOT = Path(os.environ["FAA_DATA"])
_IMAGES = 700
# Their side and their training, in which each learns its images by heart
CLASSIFIERS: dict[str, tuple[int, dict[str, Any]]] = {
    "cifar10": (32, {"model": "resnet18", "width": 16, "epochs": 40}),
    "clothing": (128, {"model": "resnet18", "pretrained": True, "epochs": 6}),
}
_LAST_BLOCK = "network.blocks.7"


@cache
def classifier(name: str) -> tuple[Any, Any, Any]:
    """Return a network, the images that it has learned from, and as many others."""
    side, options = CLASSIFIERS[name]
    images = load_data(ROOT / name, DataSettings(image_size=side, subset=2 * _IMAGES), Progress()).train
    seen, unseen = ((np.asarray(half.pixels), half.labels) for half in (images[0::2], images[1::2]))
    return train_model(seen, "none", test=unseen, image_size=side, **options).model, seen, unseen


def with_classifier(name: str, is_seen: bool, layer: str | None = None) -> dict[str, Any]:
    network, seen, unseen = classifier(name)
    images, others = (seen, unseen) if is_seen else (unseen, seen)
    return {"dataset": images, "test": tuple(part[:20] for part in others), "model": network, "layer": layer}


CASES: dict[str, Callable[[], dict[str, Any]]] = {
    "camvid": lambda: {"dataset": ROOT / "CamVid/train", "masks": ROOT / "CamVid/trainannot"},
    "bccd": lambda: {"dataset": bccd()},
    "clothing seen": partial(with_classifier, "clothing", True),
    "clothing unseen": partial(with_classifier, "clothing", False),
    "cifar10 seen": partial(with_classifier, "cifar10", True),
    "cifar10 unseen": partial(with_classifier, "cifar10", False),
    "cifar10 seen, last block": partial(with_classifier, "cifar10", True, _LAST_BLOCK),
    "cifar10 unseen, last block": partial(with_classifier, "cifar10", False, _LAST_BLOCK),
}


def measure(case: str, seed: int) -> dict[str, Any]:
    options = CASES[case]()
    with tempfile.TemporaryDirectory() as scratch:
        run = Path(scratch, "run")
        policy = search_policy(**options, seed=seed, run=run, out=Path(scratch, "policy.json"))
        probes = read_gains(run).groupby(["op", "magnitude"])[["gain", "tolerance"]].mean()
    print(case, seed, *policy.provenance["findings"], sep="\n  ", flush=True)
    return {
        "symmetries": " ".join(step.op for step in policy.always) or "none",
        "tolerated": round(100 * (probes.gain >= -probes.tolerance).mean()) if len(probes) else None,
        "sub_policies": len(policy.sub_policies),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cases", nargs="*", choices=CASES, default=list(CASES))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--results", type=Path, default=Path(__file__).parent / "results" / "network_table.csv")
    arguments = parser.parse_args()
    file = arguments.results
    for case, seed in product(arguments.cases, arguments.seeds):
        if not file.exists() or (case, seed) not in pd.read_csv(file, index_col=[0, 1]).index.tolist():
            row = {"case": case, "seed": seed} | measure(case, seed)
            pd.DataFrame([row]).to_csv(file, mode="a", header=not file.exists(), index=False)
    columns = {"symmetries": ", ".join, "tolerated": "mean"}
    print(pd.read_csv(file).groupby("case", sort=False).agg(columns).round().to_string())


if __name__ == "__main__":
    main()
