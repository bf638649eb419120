"""The data sets that have names: torchvision's, downloaded if need be, and scikit-learn's digits."""

import gzip
import socket
import tarfile
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from faa.data.decoding import Sides, to_array
from faa.data.images import Images, Source
from faa.errors import InputError
from faa.storage import write_atomically

NAMES = ("cifar10", "cifar100", "svhn", "fashion-mnist", "digits")
_DIGITS = tuple("0123456789")
_TORCHVISION = {"cifar10": "CIFAR10", "cifar100": "CIFAR100", "svhn": "SVHN", "fashion-mnist": "FashionMNIST"}


def read_named(name: str, data_dir: Path, sides: Sides) -> Source:
    if name == "digits":
        from sklearn.datasets import load_digits

        digits = load_digits()
        return Source(_DIGITS, {"train": _images((digits.images * 255 / 16).round(), digits.target, sides)})
    timeout = socket.getdefaulttimeout()
    socket.setdefaulttimeout(60)  # torchvision sets none, and would wait for ever on a silent server
    try:
        return _from_torchvision(name, data_dir, sides)
    except (OSError, RuntimeError, EOFError, HTTPException, tarfile.TarError) as error:
        folder, urls = _manual_download(name, data_dir)
        raise InputError(
            "\n".join([f"Can't get {name}: {' '.join(str(error).split())}", "Download these yourself:", *urls])
            + f"\nand put them, still packed, in {folder}. An image folder at {data_dir / name} serves as well."
        ) from error
    finally:
        socket.setdefaulttimeout(timeout)


def _loader(name: str) -> Any:
    from torchvision import datasets  # takes seconds, which every worker of a search would otherwise pay

    return getattr(datasets, _TORCHVISION[name])


def _from_torchvision(name: str, data_dir: Path, sides: Sides) -> Source:
    if name == "fashion-mnist":
        _unpack(_manual_download(name, data_dir)[0])
    splits = {}
    for split in ("train", "test"):
        if name == "svhn":
            svhn = _loader(name)(data_dir, split, download=True)
            classes, splits[split] = _DIGITS, _images(svhn.data.transpose(0, 2, 3, 1), svhn.labels, sides)
        else:
            part = _loader(name)(data_dir, train=split == "train", download=True)
            classes, splits[split] = tuple(part.classes), _images(part.data, part.targets, sides)
    return Source(classes, splits)


def _unpack(folder: Path) -> None:
    """torchvision would download over repacked copies, such as Debian's, whose MD5 sums differ from the originals'."""
    for packed in folder.glob("*-ubyte.gz"):
        if not packed.with_suffix("").exists():
            with suppress(EOFError, gzip.BadGzipFile):  # what a broken download left: torchvision fetches it again
                write_atomically(packed.with_suffix(""), gzip.decompress(packed.read_bytes()))


def _manual_download(name: str, data_dir: Path) -> tuple[Path, list[str]]:
    loader = _loader(name)
    if name == "svhn":
        return data_dir, [loader.split_list[split][0] for split in ("train", "test")]
    if name == "fashion-mnist":
        return data_dir / "FashionMNIST" / "raw", [loader.mirrors[0] + file for file, _ in loader.resources]
    return data_dir, [loader.url]


def _images(pixels: Any, labels: Any, sides: Sides) -> Images:
    """`pixels` is (n, H, W) or (n, H, W, 3), from 0 to 255."""
    pixels = np.asarray(pixels).astype(np.uint8, copy=False)
    side = sides.typical([pixels.shape[1:3]])
    arrays = [to_array(Image.fromarray(image), side) for image in pixels]
    return Images(np.ascontiguousarray(arrays), np.asarray(labels).astype(np.int64))
