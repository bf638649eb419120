"""The policy tables of docs/results.md: the default search against version 0.3.0's, and against free alternatives.

    python experiments/policy_table
    python experiments/policy_table --sets cifar10-4000 --network resnet18:32 --arms searched trivial

$FAA_DATA must hold cifar10, blood-cells, eurosat, fashion-mnist, clothing, neu, elpv and magnetic-tiles; sets.py says
how each is read. It takes one thread. It can be stopped and continued: rows that the results file holds are not run
again, and a training goes on from its last epoch. Several can run side by side on different sets or arms.
"""

import argparse
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import torch
from arms import ARMS, STRENGTH_ARMS
from degradations import DEGRADATIONS, degraded
from sets import LARGER_SETS, SETS, parts_of

from faa.augment.baselines import resolve
from faa.data.images import Images
from faa.devices import pick_device
from faa.evaluation.metrics import score
from faa.models.architecture import Architecture, stem_stride
from faa.models.classifier import Classifier
from faa.storage import write_atomically
from faa.training import checkpoint
from faa.training.inference import predict
from faa.training.loop import Trainer
from faa.training.settings import TrainingSettings


class Key(NamedTuple):
    network: str  # its name and width
    epochs: int
    seed: int  # of the search and the training
    dataset: str
    arm: str


def fit_resumably(trainer: Trainer, key: Key) -> Classifier:
    file = Path("runs", "policy_table", "-".join(map(str, key)).replace(":", "-") + ".safetensors")
    if file.exists():
        checkpoint.restore(trainer, file.read_bytes())
    while not trainer.finished:
        trainer.run_epoch()
        write_atomically(file, checkpoint.dump(trainer))
    file.unlink()
    return trainer.model


def measure(key: Key) -> dict[str, float]:
    """Train as `faa train --beta 1 --views 1` does."""
    train, tuning, test = parts_of(key.dataset)
    model_name, width = key.network.split(":")
    classes = [str(label) for label in range(train.labels.max() + 1)]
    side = train.pixels.shape[-1]
    architecture = Architecture(
        model=model_name, width=int(width), classes=len(classes), channels=3, image_size=side, stride=stem_stride(side)
    )
    recipe = TrainingSettings(model=model_name, epochs=key.epochs).recipe(len(train))
    policy = (ARMS | STRENGTH_ARMS)[key.arm](key.dataset, key.seed)
    augmentation = replace(resolve(policy, key.seed).for_classes(classes), views=("Original",))
    trainer = Trainer(architecture, train, augmentation, recipe, beta=1, seed=key.seed, device=pick_device())
    model = fit_resumably(trainer, key)

    def accuracy(images: Images) -> float:
        predicted = predict(model, images).argmax(1)
        return round(100 * score(images.labels, predicted, train.counts(len(classes))).balanced_accuracy, 2)

    figures = {"strength": round(pd.DataFrame(trainer.history).strength.mean(), 2)}
    for part, images in {"tuning": tuning, "test": test}.items():
        figures[part] = accuracy(images)
        sample = images.sample(2000)
        figures |= {f"{part}_{name}": accuracy(degraded(sample, kind)) for name, kind in DEGRADATIONS.items()}
    return figures


def markdown(results: pd.DataFrame, column: str) -> str:
    """Mean ± standard deviation over seeds. The last column is over the sets, for seeds that have all of them."""
    scores = results.pivot_table(column, ["arm", "seed"], "dataset", sort=False)
    scores["Mean"] = scores.mean(axis=1, skipna=False)
    lines = [["Arm", *scores.columns], ["---"] * (len(scores.columns) + 1)]
    for arm, rows in scores.groupby("arm", sort=False):
        lines.append([str(arm), *(_cell(rows[name].dropna()) for name in rows)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cell(values: pd.Series) -> str:
    spread = f" ± {values.std():.1f}" if len(values) > 1 else ""
    return f"{values.mean():.1f}{spread}" if len(values) else ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sets", nargs="*", choices=SETS | LARGER_SETS, default=list(SETS))
    parser.add_argument("--arms", nargs="+", choices=ARMS | STRENGTH_ARMS, default=list(ARMS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--network", default="small:64")
    parser.add_argument("--epochs", type=int, default=100)
    parser.add_argument("--part", choices=["tuning", "test"], default="test", help="to print")
    parser.add_argument("--results", type=Path, default=Path(__file__).parents[1] / "results" / "policy_table.csv")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    file = arguments.results
    for seed, name, arm in product(arguments.seeds, arguments.sets, arguments.arms):
        key = Key(arguments.network, arguments.epochs, seed, name, arm)
        if not file.exists() or key not in pd.read_csv(file).set_index(list(Key._fields)).index.tolist():
            row = key._asdict() | measure(key)
            pd.DataFrame([row]).to_csv(file, mode="a", header=not file.exists(), index=False)

    results = pd.read_csv(file)
    part = arguments.part
    results["degraded"] = results[[f"{part}_{name}" for name in DEGRADATIONS]].mean(axis=1)
    for (network, epochs), rows in results.groupby(["network", "epochs"]):
        for column in (part, "degraded"):
            print(f"{network}, {epochs} epochs, {column} images\n\n{markdown(rows, column)}\n")


if __name__ == "__main__":
    main()
