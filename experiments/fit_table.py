"""The table of docs/results.md on how images become square. Rows that are there already are not run again.

python experiments/fit_table.py --tiles tiles/magnetic-tiles.csv --clothing clothing

No test image is used. The clothing is scored on its validation photos, and the tiles on a third of the training tiles,
another for each seed.
"""

import argparse
import tempfile
from itertools import product
from pathlib import Path

import pandas as pd

from faa import evaluate, train_model

FITS = ("stretch", "pad")
SEEDS = range(3)
SIZES = {"tiles": {"image_size": 128, "epochs": 12}, "clothing": {"image_size": 96, "epochs": 3}}


def tiles_for(table: Path, seed: int, folder: Path) -> Path:
    rows = pd.read_csv(table).query("split == 'train'")
    ranks = rows.groupby("label").group.transform(lambda groups: pd.factorize(groups)[0])
    rows["split"] = (ranks % len(SEEDS) == seed).map({True: "test", False: "train"})
    rows["path"] = [table.resolve().parent / path for path in rows.path]
    rows.to_csv(folder / "tiles.csv", index=False)
    return folder / "tiles.csv"


def measure(name: str, source: Path, fit: str, seed: int) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        dataset = tiles_for(source, seed, folder) if name == "tiles" else source / "train"
        test = None if name == "tiles" else source / "validation"
        options = {"pretrained": True, "beta": 1, "fit": fit, "seed": seed, **SIZES[name]}
        trained = train_model(dataset, "crop-flip", test=test, run=folder / "run", **options)
        return evaluate(trained.run).sweep[1].balanced_accuracy


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tiles", type=Path, required=True, help="a table with the columns path, label, split, group")
    parser.add_argument("--clothing", type=Path, required=True)
    parser.add_argument("--results", type=Path, default=Path(__file__).parent / "results" / "fit_table.csv")
    arguments = parser.parse_args()
    file = arguments.results
    for fit, seed, name in product(FITS, SEEDS, SIZES):
        if not file.exists() or (name, fit, seed) not in pd.read_csv(file, index_col=[0, 1, 2]).index.tolist():
            accuracy = round(100 * measure(name, getattr(arguments, name), fit, seed), 2)
            row = pd.DataFrame([{"dataset": name, "fit": fit, "seed": seed, "balanced_accuracy": accuracy}])
            row.to_csv(file, mode="a", header=not file.exists(), index=False)
    print(pd.read_csv(file).groupby(["dataset", "fit"]).balanced_accuracy.agg(["mean", "std"]).round(1))


if __name__ == "__main__":
    main()
