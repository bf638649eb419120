"""The table of docs/results.md on recall targets and intervals, over random splits of ELPV.

    python experiments/recall_table.py

Needs elpv in $FAA_DATA. The model is a head on DINOv2's frozen features. It learns from half of the images, and its
recall is that of the other half. An interval is from a quarter of that half, and should cover the rest's figure.
"""

import argparse
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor

from faa.data.images import Images, Indices
from faa.data.loading import load_data
from faa.data.settings import DataSettings
from faa.data.split.sampling import hold_out, partition
from faa.evaluation.calibration import threshold_for
from faa.evaluation.figures import Figures, Task
from faa.evaluation.logits import Logits, leads
from faa.progress import Progress
from faa.recall import RecallTarget
from faa.training.features import head_inputs
from faa.training.linear_head import logistic_regression
from faa.training.plan import architecture_for
from faa.training.settings import ModelSettings

SIDE = 126
SHARES = (0.7, 0.9)
HEADLINE = ("balanced_accuracy", "accuracy", "macro_f1")


def measure(features: Tensor, images: Images, classes: tuple[str, ...], seed: int) -> Iterator[dict[str, Any]]:
    rng = np.random.default_rng(seed)
    labels = images.labels
    clusters = np.asarray(images.clusters)

    def split(rows: Indices, share: float) -> tuple[Indices, Indices]:
        kept, held = hold_out(images[rows], share, rng.random(len(rows)))
        return rows[kept], rows[held]

    def logits_after(rows: Indices) -> np.ndarray:
        head = logistic_regression(features[rows], torch.from_numpy(labels[rows]), len(classes))
        return F.linear(features, *head).numpy()

    train, unseen = split(np.arange(len(images)), 0.5)
    rest, test = split(unseen, 0.25)
    kept, held = split(train, 0.2)
    without_held = logits_after(kept)
    folds = partition(images[train], 5, rng.random(len(train)))
    out_of_fold = np.stack([logits_after(train[folds != fold]) for fold in range(5)])[folds, train]
    methods = {
        "hold-out": (held, without_held[held], without_held),
        "folds": (train, out_of_fold, logits_after(train)),
    }
    for method, (rows, validation, logits) in methods.items():
        for label, name in enumerate(classes):
            for share in SHARES:
                threshold = threshold_for(leads(validation)[:, label], labels[rows] == label, clusters[rows], share)
                shifted = logits - threshold * np.eye(len(classes))[label]
                task = Task(classes, images[train].counts(len(classes)), RecallTarget(name, share))
                whole, measured, true = (
                    Figures.from_logits(Logits(np.zeros(1), shifted[None, part], labels[part], clusters[part]), 0, task)
                    for part in (unseen, test, rest)
                )
                row = {"seed": seed, "method": method, "class": name, "target": share}
                yield row | {"recall": round(whole.alarms.recall.share, 4)} | covered(measured, true)


def covered(measured: Figures, true: Figures) -> dict[str, bool]:
    pairs = {name: (measured.scores.intervals[name], getattr(true.scores, name)) for name in HEADLINE}
    pairs["macro_auc"] = (measured.macro_auc_interval, true.macro_auc)
    pairs["recall"] = (measured.alarms.recall.interval, true.alarms.recall.share)
    pairs["precision"] = (measured.alarms.precision.interval, true.alarms.precision.share)
    return {f"covers_{name}": int(low <= value <= high) for name, ((low, high), value) in pairs.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--splits", type=int, default=50)
    parser.add_argument("--results", type=Path, default=Path(__file__).parent / "results" / "recall_table.csv")
    arguments = parser.parse_args()
    table = Path(os.environ["FAA_DATA"], "elpv", "labels.csv")
    data = load_data(table, DataSettings(columns="path=1,label=2", image_size=SIDE), Progress())
    images = data.train + data.test + data.left_out
    architecture = architecture_for(ModelSettings(pretrained=True), data.classes, data.decoding)
    features = head_inputs(architecture.build(to_train=True), architecture, images)
    rows = pd.DataFrame(
        row for seed in range(arguments.splits) for row in measure(features, images, data.classes, seed)
    )
    rows.to_csv(arguments.results, index=False)
    print((100 * rows.pivot_table("recall", ["method", "target"], "class", ["mean", "std"])).round(1).to_string())
    print((100 * rows.filter(like="covers").mean()).round(1))


if __name__ == "__main__":
    main()
