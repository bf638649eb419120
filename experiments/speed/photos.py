"""`faa predict` on large photos, against decoding them and running the network, each on all cores."""

import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import timm
import torch
from checkouts import Cost, current
from PIL import Image
from stopwatch import Row, cifar

PHOTOS = 1000
_DIFFERENT = 20
_FEW = 100
_SIZE = (4032, 3024)
_SIDE = 224
_NETWORK = "resnet18.a1_in1k"


def _write_photos() -> list[Path]:
    """Mosaics of small photos, enlarged and grainy, so that each file has a phone's 3 MB."""
    tiles = np.asarray(cifar(_DIFFERENT * 192).pixels).reshape(_DIFFERENT, 12, 16, 3, 32, 32)
    mosaics = tiles.transpose(0, 1, 4, 2, 5, 3).reshape(_DIFFERENT, 384, 512, 3)
    grain = np.random.default_rng(0).integers(-7, 8, (*_SIZE[::-1], 1), np.int16)
    files = [Path("photos", str(index // _FEW), f"{index}.jpg").absolute() for index in range(PHOTOS)]
    for index, file in enumerate(files):
        file.parent.mkdir(parents=True, exist_ok=True)
        if index < _DIFFERENT:
            smooth = np.asarray(Image.fromarray(mosaics[index]).resize(_SIZE))
            Image.fromarray((smooth + grain).clip(0, 255).astype(np.uint8)).save(file, quality=90)
        else:
            file.hardlink_to(files[index % _DIFFERENT])
    return files


def _decode(file: Path, draft: bool) -> None:
    with Image.open(file) as image:
        if draft:
            image.draft(None, (2 * _SIDE, 2 * _SIDE))
        image.load()


def _for_all(on_few: Callable[[], object]) -> float:
    on_few()
    began = time.perf_counter()
    on_few()
    return (time.perf_counter() - began) * PHOTOS / _FEW


def _predict(folder: Path) -> Cost:
    checkout = current()
    if not (checkout.folder / "photos").exists():
        model = f"--model {_NETWORK} --image-size {_SIDE} --epochs 1"
        checkout.faa(f"train --dataset digits --subset 40 --policy crop {model} --device cpu --run photos")
    return checkout.faa(f"predict photos {folder} --device cpu --json")


@torch.no_grad()
def rows() -> Iterator[Row]:
    files = _write_photos()
    cost = _predict(files[0].parents[1])
    few = _predict(files[0].parent)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as threads:

        def decode(draft: bool) -> None:
            list(threads.map(partial(_decode, draft=draft), files[:_FEW]))

        whole, reduced = (_for_all(partial(decode, draft)) for draft in (False, True))
    network = timm.create_model(_NETWORK).to(memory_format=torch.channels_last).eval()
    bare = _for_all(lambda: [network(batch) for batch in torch.rand(_FEW, 3, _SIDE, _SIDE).split(10)])
    yield Row(f"`faa predict`, {PHOTOS:,} photos of 12 megapixels", f"{cost}; {few.gigabytes:.1f} GB for {_FEW}")
    yield Row("Bare: decoding; at a quarter of the side; the network", f"{whole:.0f} s; {reduced:.0f} s; {bare:.0f} s")
