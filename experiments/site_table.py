"""The table of docs/results.md on moving to a new site. Rows that are there already are not run again.

    python experiments/site_table.py sites

`sites` holds barcelona (with train and test), lab1, lab2, amazon and webcam, each with a folder for every class. The
cells' classes are eosinophil, lymphocyte, monocyte and neutrophil.
"""

import argparse
import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from faa import Policy, search_policy, train_model
from faa.adapt.batch_norm import adopt_statistics, moved_statistics
from faa.adapt.images import load_target
from faa.data.images import Images
from faa.data.loading import load_data
from faa.data.settings import DataSettings
from faa.evaluation.metrics import score
from faa.progress import Progress
from faa.training.inference import predict

TARGET_IMAGES = 32
IMAGES_SEEN = 50_000
PAIRS = [("barcelona", "lab1"), ("barcelona", "lab2"), ("lab1", "barcelona"), ("lab1", "lab2"), ("amazon", "webcam")]
ARMS = ("crop-flip", "trivial", "wide", "matched")


class Site(NamedTuple):
    target: list[Path]
    scored: list[Path]


def site(root: Path, name: str) -> Site:
    """Images that aren't scored come first. The defaults were chosen on those."""
    folder = root / name / "train" if name == "barcelona" else root / name
    files = sorted(folder.glob("*/*"))
    files = [files[row] for row in np.random.default_rng(0).permutation(len(files))]
    if name == "barcelona":
        return Site(files[:TARGET_IMAGES], sorted((root / name / "test").glob("*/*")))
    return Site(files[:TARGET_IMAGES], files[96 if name == "lab1" else TARGET_IMAGES :])


def measure(source: Path, there: Site, arm: str, seed: int, folder: Path) -> dict[str, float]:
    target = folder / "target"
    target.mkdir(parents=True, exist_ok=True)
    for number, file in enumerate(there.target):
        shutil.copy(file, target / f"{number}{file.suffix}")
    policy: str | Policy = arm
    if arm == "matched":
        policy = search_policy(source, target=target, seed=seed, out=folder / f"policy-{seed}.json", workers=1)
    epochs = round(IMAGES_SEEN / len(load_data(source, DataSettings(), Progress()).train))
    trained = train_model(source, policy, model="small", image_size=32, beta=1, epochs=epochs, seed=seed)

    # As `--target` does at the end of a training, so that one training gives the figures without and with it
    data = trained.data
    model = trained.model
    files = there.scored
    labels = np.array([data.classes.index(file.parent.name) for file in files])
    scored = Images(np.stack([data.decoding.read(str(file)) for file in files]), labels)

    def accuracy(images: Images) -> float:
        return round(100 * score(images.labels, predict(model, images).argmax(1), data.counts).balanced_accuracy, 2)

    plain = {"target_plain": accuracy(scored), "source_plain": accuracy(data.test)}
    unlabelled = load_target(target, data.decoding, DataSettings(), Progress())
    share = adopt_statistics(model, unlabelled, data.train, trained.augmentation)
    adopted = {"target": accuracy(scored), "source": accuracy(data.test), "share": share}
    model = moved_statistics(model, unlabelled, share=1)
    return plain | adopted | {"target_all_the_way": accuracy(scored)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sites", type=Path)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--results", type=Path, default=Path(__file__).parent / "results" / "site_table.csv")
    arguments = parser.parse_args()
    file = arguments.results
    for key in ((*pair, arm, seed) for seed in arguments.seeds for pair in PAIRS for arm in ARMS):
        if not file.exists() or key not in pd.read_csv(file, index_col=[0, 1, 2, 3]).index.tolist():
            source, target, arm, seed = key
            folder = Path("runs", "sites", f"{source}-{target}")
            figures = measure(arguments.sites / source, site(arguments.sites, target), arm, seed, folder)
            row = dict(zip(("from", "to", "arm", "seed"), key, strict=True)) | figures
            pd.DataFrame([row]).to_csv(file, mode="a", header=not file.exists(), index=False)
    results = pd.read_csv(file)
    print(results.pivot_table(["target_plain", "target"], ["from", "to"], "arm").round(1))
    by_seed = results.drop(columns=["from", "to"]).groupby(["arm", "seed"]).mean()
    print(by_seed.groupby("arm").agg(["mean", "std"]).round(1).T)


if __name__ == "__main__":
    main()
