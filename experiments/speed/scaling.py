"""Each command at ten times the images, and at ten times the classes."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from checkouts import Cost, current
from stopwatch import Row, cifar

from faa.data.images import to_pillow

_USUAL = 4000
_COMMANDS = {
    "inspect": "inspect --dataset {data}",
    "search": "search --dataset {data} --run {name}-search --out {name}.json",
    "compare": "compare --policy {name}.json --seeds 1 --epochs 5",
    "train": "train --policy {name}.json --yoto --model small --epochs 5 --run {name}",
    "train --folds 5": "train --policy cifar10 --dataset {data} --yoto --model small --epochs 5 --folds 5",
    "eval": "eval {name} --beta 0.9",
    "predict": "predict {name} {data} --out {name}.csv",
}


def _costs(name: str, count: int, subclasses: int) -> dict[str, Cost]:
    """Each of CIFAR-10's classes is divided by brightness."""
    images = cifar(count)
    pixels = np.asarray(images.pixels)
    brightness = pixels.mean((1, 2, 3)).argsort().argsort() * subclasses // count
    data = Path(name).absolute()
    for row, image in enumerate(pixels):
        folder = data / f"{images.labels[row]}-{brightness[row]}"
        folder.mkdir(parents=True, exist_ok=True)
        to_pillow(image).save(folder / f"{row}.png", compress_level=0)
    return {key: current().faa(command.format(name=name, data=data)) for key, command in _COMMANDS.items()}


def _growth(cost: Cost, usual: Cost) -> str:
    return f"{cost.seconds / usual.seconds:.1f}× and {cost.gigabytes / usual.gigabytes:.1f}×"


def rows() -> Iterator[Row]:
    usual = _costs("usual", _USUAL, 1)
    larger = {"images": _costs("images", 10 * _USUAL, 1), "classes": _costs("classes", _USUAL, 10)}
    for key, cost in usual.items():
        growth = [f"10× {name}: {_growth(costs[key], cost)}" for name, costs in larger.items()]
        yield Row(f"`faa {key}` on {_USUAL:,} images", f"{cost}; {'; '.join(growth)}")


def _linked(files: list[Path], count: int, folder: Path, root: Path) -> Path:
    """Return a folder with `count` of the files under `root`, evenly spread."""
    for row in np.linspace(0, len(files) - 1, count).astype(int):
        link = folder / files[row].relative_to(root)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(files[row])
    return folder.absolute()


def photo_rows() -> Iterator[Row]:
    """The commands that need pretrained features. Each run starts with an empty cache."""
    data = Path(os.environ["FAA_DATA"])
    clothing = data / "clothing" / "train"
    scenes = data / "camvid"

    def audit(count: int) -> str:
        return f"audit --dataset {_linked(sorted(clothing.glob('*/*')), count, Path(f'audit-{count}'), clothing)}"

    def search_with_masks(count: int) -> str:
        images, masks = (
            _linked(sorted((scenes / name).iterdir()), count, Path(f"{name}-{count}"), scenes / name)
            for name in ("train", "trainannot")
        )
        return f"search --dataset {images} --masks {masks}"

    def cold(command: str) -> Cost:
        current().faa("clear-cache")
        return current().faa(command)

    for work, command, count in (("`faa audit`", audit, 150), ("`faa search --masks`", search_with_masks, 36)):
        usual, larger = (cold(command(each)) for each in (count, 10 * count))
        yield Row(f"{work} on {count} photos", f"{usual}; 10× images: {_growth(larger, usual)}")
