"""The table of docs/results.md on fine-tuning. Rows that are there already are not run again.

    python experiments/photo_table.py

$FAA_DATA must hold clothing, magnetic-tiles, elpv and neu, as for policy_table. The clothing's validation photos are
kept from faa, and scored like its test photos: the figure is the mean of the two.
"""

import argparse
import os
import time
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from policy_table.degradations import DEGRADATIONS, degraded

from faa import search_policy, train_model
from faa.cli.terminal import TerminalProgress
from faa.commands.results import TrainResult
from faa.data.images import Images
from faa.data.settings import LayoutSettings
from faa.devices import pick_device
from faa.evaluation.metrics import score
from faa.runs.record import TrainRecord
from faa.runs.test_images import find_test_images
from faa.training.inference import predict

SETS: dict[str, dict[str, Any]] = {
    "clothing": {"dataset": "clothing/train", "test": "clothing/test"},
    "tiles": {"dataset": "magnetic-tiles/magnetic-tiles.csv"},
    "elpv": {"dataset": "elpv/labels.csv", "columns": "path=1,label=2,group=4"},  # a group is a solar module
    "neu": {"dataset": "neu/IMAGES", "label_from": r"(.+)_\d+"},
}
SEARCHED = "searched"
ARMS: dict[str, dict[str, Any]] = {
    "default": {"pretrained": True, "policy": SEARCHED, "yoto": True},
    "plain, post-hoc": {"pretrained": True, "policy": "crop-flip"},
    "head only": {"pretrained": True, "policy": "crop-flip", "yoto": True, "epochs": 0},
    "from scratch": {"policy": SEARCHED, "yoto": True},
}


def measure(name: str, arm: str, seed: int, workers: int | None) -> dict[str, float]:
    root = Path(os.environ["FAA_DATA"])
    common = {key: root / value if key in ("dataset", "test") else value for key, value in SETS[name].items()}
    common |= {"seed": seed, "progress": TerminalProgress(), "pretrained": ARMS[arm].get("pretrained", False)}
    options = common | ARMS[arm]
    if options["policy"] == SEARCHED:
        options["policy"] = search_policy(out=f"runs/table/{name}-{arm}-{seed}.json", workers=workers, **common)
    began = time.perf_counter()
    trained = train_model(**options)
    seconds = time.perf_counter() - began
    tests = [trained.data.test]
    if name == "clothing":
        record = TrainRecord.read(trained)
        tests.append(
            find_test_images(record, root / "clothing/validation", LayoutSettings(), common["progress"]).images
        )
    rows = pd.DataFrame(scores(trained, test, is_post_hoc="post-hoc" in arm) for test in tests)
    return rows.mean().round(2).to_dict() | {"side": trained.data.image_size, "seconds": round(seconds)}


def scores(trained: TrainResult, test: Images, is_post_hoc: bool) -> dict[str, float]:
    counts = trained.data.counts

    def accuracy(images: Images) -> float:
        logits = predict(trained.model, images) - is_post_hoc * np.log(counts)
        return 100 * score(images.labels, logits.argmax(1), counts).balanced_accuracy

    test = replace(test, pixels=np.asarray(test.pixels))
    return {"clean": accuracy(test)} | {name: accuracy(degraded(test, kind)) for name, kind in DEGRADATIONS.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sets", nargs="*", choices=SETS, default=list(SETS))
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=list(ARMS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--workers", type=int, help="of the searches")
    parser.add_argument("--results", type=Path, default=Path(__file__).parent / "results" / "photo_table.csv")
    arguments = parser.parse_args()
    file = arguments.results
    for seed, name, arm in product(arguments.seeds, arguments.sets, arguments.arms):
        if not file.exists() or (name, arm, seed) not in pd.read_csv(file, index_col=[0, 1, 2]).index.tolist():
            row = {"dataset": name, "arm": arm, "seed": seed} | measure(name, arm, seed, arguments.workers)
            pd.DataFrame([row | {"device": pick_device().type}]).to_csv(
                file, mode="a", header=not file.exists(), index=False
            )
    results = pd.read_csv(file)
    results["degraded"] = results[list(DEGRADATIONS)].mean(axis=1)
    print(results.groupby(["dataset", "arm"])[["clean", "degraded"]].agg(["count", "mean", "std"]).round(1))


if __name__ == "__main__":
    main()
