"""The table of docs/results.md on `faa audit`: how many planted wrong labels come first.

    python experiments/audit_table.py clothing blood-cells eurosat

Each is a folder in $FAA_DATA of <split>/<class>/<image>. Of all its labels, 5% are changed to another class at random.
"""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from faa import audit_labels

SHARE = 0.05


def measure(folder: Path, seed: int) -> dict[str, float]:
    files = sorted(folder.absolute().glob("*/*/*"))
    classes, true = np.unique([file.parent.name for file in files], return_inverse=True)
    rng = np.random.default_rng(seed)
    changed = rng.choice(len(files), round(SHARE * len(files)), replace=False)
    labels = true.copy()
    labels[changed] = (true[changed] + rng.integers(1, len(classes), len(changed))) % len(classes)
    with tempfile.TemporaryDirectory() as scratch:
        table = Path(scratch, "labels.csv")
        pd.DataFrame({"path": files, "label": classes[labels]}).to_csv(table, index=False)
        suspects = audit_labels(table, out=Path(scratch, "audit", "suspects.csv")).suspects
    planted = {str(files[row]): classes[true[row]] for row in changed}
    found = [each for each in suspects[: len(changed)] if each.path in planted]
    return {
        "found": round(100 * len(found) / len(changed), 2),
        "suggested_rightly": round(100 * np.mean([each.suggested == planted[each.path] for each in found]), 2),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sets", nargs="+")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--results", type=Path, default=Path(__file__).parent / "results" / "audit_table.csv")
    arguments = parser.parse_args()
    rows = pd.DataFrame(
        {"dataset": name, "seed": seed} | measure(Path(os.environ["FAA_DATA"], name), seed)
        for name in arguments.sets
        for seed in arguments.seeds
    )
    rows.to_csv(arguments.results, index=False)
    print(rows.drop(columns="seed").groupby("dataset").agg(["mean", "std"]).round(1))


if __name__ == "__main__":
    main()
