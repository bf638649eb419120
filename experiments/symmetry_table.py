"""The table of docs/results.md on symmetries: how often the default search takes each flip and turn.

    python experiments/symmetry_table.py

Needs cifar10, eurosat and clothing in $FAA_DATA. Each seed draws its own images. Only the search's first part runs,
since TPE has no say in this. Rows that the results file holds are not run again.
"""

import argparse
import os
import tempfile
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from faa.augment.operations import OPERATIONS
from faa.augment.policy import SYMMETRIES
from faa.data.images import Images
from faa.data.loading import Data, load_data
from faa.data.readers.named import NAMES
from faa.data.settings import DataSettings
from faa.data.split.sampling import proportional_subset
from faa.parallel.pool import open_pool
from faa.parallel.settings import WorkerSettings
from faa.progress import Progress
from faa.search.context import SearchContext
from faa.search.evidence import Evidence
from faa.search.map import Search
from faa.search.settings import AlgorithmSettings
from faa.training.plan import Plan

SETS = ("cifar10", "clothing", "digits", "mirror-pair", "eurosat")


@cache
def data_of(name: str) -> Data:
    if name == "mirror-pair":
        return with_mirror_pair(data_of("cifar10"), data_of("fashion-mnist"))
    dataset = name if name in NAMES else Path(os.environ["FAA_DATA"], name)
    settings = DataSettings(subset=12_000, image_size=None if name == "digits" else 32)
    data = load_data(dataset, settings, Progress())
    return replace(data, train=data.train.loaded())


def with_mirror_pair(cifar10: Data, fashion: Data) -> Data:
    """CIFAR-10, with ankle boots that point left and others that point right in place of two classes."""
    train = cifar10.train
    pixels = np.array(train.pixels)
    boots = np.asarray(fashion.train.pixels)[fashion.train.labels == fashion.classes.index("Ankle boot")]
    rows = [np.flatnonzero(train.labels == label)[: len(boots) // 2] for label in range(len(cifar10.classes))]
    pixels[rows[0]] = boots[0::2][: len(rows[0])]
    pixels[rows[1]] = boots[1::2, :, :, ::-1][: len(rows[1])]
    return replace(cifar10, train=Images(pixels, train.labels)[np.concatenate(rows)])


def measure(name: str, size: int, seed: int) -> dict[str, float]:
    whole = data_of(name)
    data = replace(whole, train=whole.train[proportional_subset(whole.train.labels, size, np.random.default_rng(seed))])
    settings = AlgorithmSettings(seed=seed)
    # The operations' probes come after the symmetries', and don't affect them.
    quicker = settings.model_copy(update={"exclude": tuple(OPERATIONS.keys() - SYMMETRIES.keys())})
    with open_pool(WorkerSettings(workers=1), "cpu", 1) as pool, tempfile.TemporaryDirectory() as folder:
        context = SearchContext(data.train, Plan.from_settings(settings, data), quicker, pool.device)
        evidence = Evidence.measure(Search(context, pool, Path(folder), Progress()))
    taken = {op: op in evidence.always(settings) for op in SYMMETRIES}
    kept = {f"{op}_r2_kept": round(symmetry.r2_kept, 2) for op, symmetry in evidence.symmetries.items()}
    return taken | kept | {"beats_chance": evidence.beats_chance}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--sizes", nargs="+", type=int, default=[300, 1000])
    parser.add_argument("--seeds", nargs="+", type=int, default=range(20))
    parser.add_argument("--results", type=Path, default=Path(__file__).parent / "results" / "symmetry_table.csv")
    arguments = parser.parse_args()
    file = arguments.results
    keys = ["images", "seed", "dataset"]
    for size, seed, name in product(arguments.sizes, arguments.seeds, arguments.sets):
        if not file.exists() or (size, seed, name) not in pd.read_csv(file).set_index(keys).index.tolist():
            row = dict(zip(keys, (size, seed, name), strict=True)) | measure(name, size, seed)
            pd.DataFrame([row]).to_csv(file, mode="a", header=not file.exists(), index=False)
    results = pd.read_csv(file).assign(searches=1)
    print(results.groupby(["dataset", "images"])[["searches", *SYMMETRIES]].sum())


if __name__ == "__main__":
    main()
