"""Each command at ten times the usual images, classes and trials."""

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
    longer = current().faa(f"search --dataset {Path('usual').absolute()} --trials 2000 --out trials.json")
    for key, cost in usual.items():
        growth = [f"10× {name}: {_growth(costs[key], cost)}" for name, costs in larger.items()]
        if key == "search":
            growth.append(f"10× trials: {_growth(longer, cost)}")
        yield Row(f"`faa {key}` on {_USUAL:,} images", "", f"{cost}; {'; '.join(growth)}")
