"""The table of docs/results.md on fine-tuning. Rows that are there already are not run again.

    python experiments/photo_table.py --tiles tiles/magnetic-tiles.csv --clothing clothing

The clothing's validation photos are kept from faa, and scored like its test photos: the figure is the mean of the two.
"""

import argparse
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from probe import DINOV2, probe

from faa import evaluate, search_policy, train_model
from faa.cli.terminal import TerminalProgress
from faa.data.loading import load_data
from faa.data.settings import DataSettings

SEARCHED = "searched"
ARMS: dict[str, dict[str, Any]] = {
    "ResNet18, policy": {"policy": SEARCHED, "yoto": True},
    "ResNet18, crop-flip": {"policy": "crop-flip", "yoto": True},
    "DINOv2, policy": {"policy": SEARCHED, "yoto": True, "model": DINOV2},
    "plain ResNet18, crop-flip, post-hoc": {"policy": "crop-flip"},
}
PROBES = {"ResNet18 probe": "resnet18", "DINOv2 probe": DINOV2}
PROBE_SIDES = {"clothing": 126, "tiles": 224}


def measure(name: str, source: Path, arm: str, seed: int, workers: int | None) -> dict[str, float]:
    progress = TerminalProgress()
    dataset = source / "train" if name == "clothing" else source
    first, *others = [source / "test", source / "validation"] if name == "clothing" else [None]
    if arm in PROBES:
        side = PROBE_SIDES[name]
        splits = (load_data(dataset, DataSettings(test=test, image_size=side), progress) for test in (first, *others))
        return {"balanced_accuracy": np.mean([probe(data, PROBES[arm], side).balanced_accuracy for data in splits])}

    options = dict(ARMS[arm])
    if options.get("policy") == SEARCHED:
        options["policy"] = search_policy(
            dataset, test=first, pretrained=True, out=f"runs/table/{name}.json", workers=workers, progress=progress
        )
    began = time.perf_counter()
    trained = train_model(dataset, test=first, pretrained=True, seed=seed, progress=progress, **options)
    seconds = time.perf_counter() - began
    results = [evaluate(trained), *(evaluate(trained, dataset=other) for other in others)]
    scores = [result.post_hoc[1] if "post-hoc" in arm else result.sweep[result.shown_beta] for result in results]
    return {"balanced_accuracy": np.mean([each.balanced_accuracy for each in scores]), "seconds": round(seconds)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tiles", type=Path, help="a table with the columns path, label, split, group")
    parser.add_argument("--clothing", type=Path)
    parser.add_argument("--arms", nargs="+", choices=[*ARMS, *PROBES], default=[*ARMS, *PROBES])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--workers", type=int, help="of the searches")
    parser.add_argument("--results", type=Path, default=Path(__file__).parent / "results" / "photo_table.csv")
    arguments = parser.parse_args()
    file = arguments.results
    sources = {name: source for name in PROBE_SIDES if (source := getattr(arguments, name))}
    for key in ((name, arm, seed) for name in sources for arm in arguments.arms for seed in arguments.seeds):
        if not file.exists() or key not in pd.read_csv(file, index_col=[0, 1, 2]).index.tolist():
            name, arm, seed = key
            figures = measure(name, sources[name], arm, seed, arguments.workers)
            row = {
                "dataset": name,
                "arm": arm,
                "seed": seed,
                "balanced_accuracy": round(100 * figures["balanced_accuracy"], 2),
                "seconds": figures.get("seconds"),
                "threads": torch.get_num_threads(),
            }
            pd.DataFrame([row]).to_csv(file, mode="a", header=not file.exists(), index=False)
    print(pd.read_csv(file).groupby(["dataset", "arm"]).balanced_accuracy.agg(["count", "mean", "std"]).round(1))


if __name__ == "__main__":
    main()
