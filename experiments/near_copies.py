"""The near-copy figures of docs/results.md, and a picture of each data set's largest sets.

python experiments/near_copies.py --tiles tiles --table magnetic-tiles.csv cifar10 eurosat fashion-mnist
"""

import argparse
import io
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageEnhance

from faa.data.decode.decoding import Sides
from faa.data.decode.perceptual_hashes import phashes_for, phashes_of, thumbnail_of
from faa.data.duplicates.sets import find_sets
from faa.data.findings import Findings
from faa.data.images import to_pillow
from faa.data.loading import load_data, with_duplicates
from faa.data.opening import OpenDataset
from faa.data.settings import DataSettings
from faa.progress import Progress

PLANTED = 200  # of each kind
SHOWN = 20
VARIANTS: dict[str, Callable[[Image.Image], Image.Image]] = {
    "Saved again": lambda image: image,
    "Flipped": lambda image: image.transpose(Image.Transpose.FLIP_LEFT_RIGHT),
    "15% brighter": lambda image: ImageEnhance.Brightness(image).enhance(1.15),
    "Shifted a pixel": lambda image: Image.fromarray(np.roll(image, 1, axis=1)),
    "Scaled to 75%": lambda image: image.resize((image.width * 3 // 4, image.height * 3 // 4)),
}


def as_jpeg(image: Image.Image) -> Image.Image:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=90)
    return Image.open(buffer).convert("RGB")


def measure(dataset: str) -> dict[str, object]:
    opened = OpenDataset.open(dataset, DataSettings(), Findings())
    source = opened.read(opened.decoding(Sides(1, 64)), Progress())
    parts = list(source.splits.values())
    pixels = np.concatenate([part.pixels for part in parts])
    sets = np.concatenate([part.duplicates for part in with_duplicates(source, DataSettings()).splits.values()])
    sizes = np.bincount(sets)

    sheet = Image.new("RGB", (66 * 12, 66 * SHOWN), "white")
    for row, number in enumerate(np.argsort(-sizes, kind="stable")[: min(SHOWN, (sizes > 1).sum())]):
        for column, image in enumerate(pixels[sets == number][:12]):
            sheet.paste(to_pillow(image).resize((64, 64)), (66 * column, 66 * row))
    Path("runs").mkdir(exist_ok=True)
    sheet.save(f"runs/copies-{opened.name}.png")

    originals = np.random.default_rng(0).choice(len(pixels), (len(VARIANTS), PLANTED), replace=False)
    planted = [
        thumbnail_of(as_jpeg(vary(to_pillow(pixels[row]))))
        for vary, rows in zip(VARIANTS.values(), originals, strict=True)
        for row in rows
    ]
    labels = np.concatenate([part.labels for part in parts])
    phashes = np.concatenate([*map(phashes_for, parts), phashes_of(planted)])
    again = find_sets(phashes, np.r_[labels, labels[originals.ravel()]]).duplicates
    found = (again[len(pixels) :].reshape(originals.shape) == again[originals]).mean(1)
    counts = {"Images": len(pixels), "Sets": int((sizes > 1).sum()), "Largest": int(sizes.max())}
    return {"Data set": opened.name, **counts, **dict(zip(VARIANTS, (100 * found).round(1), strict=True))}


def measure_tiles(folder: Path, table: Path) -> None:
    data = load_data(folder, DataSettings(only="*.jpg", class_level=1), Progress())
    sides = {"train": data.train, "test": data.test}
    rows = pd.concat(
        pd.DataFrame({"path": part.names, "set": part.duplicates, "side": side}) for side, part in sides.items()
    )
    rows = rows.merge(pd.read_csv(table), on="path")
    pairs = rows.merge(rows, on="group").query("path_x != path_y")
    tested = rows[rows.side == "test"]
    leaked = tested.group.isin(rows.group[rows.side == "train"]).sum()
    print(f"Pairs of one tile's exposures in one set: {(pairs.set_x == pairs.set_y).mean():.1%}")
    print(f"Pairs of one tile's exposures on one side: {(pairs.side_x == pairs.side_y).mean():.1%}")
    print(f"Tiles on one side: {(rows.groupby('group').side.nunique() == 1).sum()} of {rows.group.nunique()}")
    print(f"Test photos with another exposure in training: {leaked} of {len(tested)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("datasets", nargs="*")
    parser.add_argument("--tiles", type=Path)
    parser.add_argument("--table", type=Path, help="with each tile photo's path and group")
    arguments = parser.parse_args()
    if arguments.tiles:
        measure_tiles(arguments.tiles, arguments.table)
    print(pd.DataFrame(map(measure, arguments.datasets)).to_string(index=False))


if __name__ == "__main__":
    main()
