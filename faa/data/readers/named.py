"""The data sets that have names: torchvision's, downloaded if need be, and scikit-learn's digits."""

import gzip
import socket
import tarfile
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from faa.data.images import Split
from faa.data.readers.records import Listing, Record
from faa.errors import InputError
from faa.storage import write_atomically

NAMES = ("cifar10", "cifar100", "svhn", "fashion-mnist", "digits")
_SPLITS: tuple[Split, ...] = ("train", "test")
_DIGITS = tuple("0123456789")
_TORCHVISION = {"cifar10": "CIFAR10", "cifar100": "CIFAR100", "svhn": "SVHN", "fashion-mnist": "FashionMNIST"}


class _Arrays(NamedTuple):
    pixels: Any  # (n, H, W) or (n, H, W, 3), from 0 to 255
    labels: Any


def read_named(name: str, data_dir: Path) -> Listing:
    classes, splits = _digits() if name == "digits" else _downloaded(name, data_dir)
    records = [
        Record(f"{split} image {row}", label, split, "", image)
        for split, (pixels, labels) in splits.items()
        for row, (image, label) in enumerate(
            zip(np.asarray(pixels).astype(np.uint8, copy=False), _texts(labels), strict=True)
        )
    ]
    return Listing(records, sample=[records[0].image], class_names=dict(enumerate(classes)), published=True)


def _texts(labels: Any) -> list[str]:
    return list(map(str, np.asarray(labels).tolist()))


def _digits() -> tuple[tuple[str, ...], dict[Split, _Arrays]]:
    from sklearn.datasets import load_digits

    digits = load_digits()
    return _DIGITS, {"train": _Arrays((digits.images * 255 / 16).round(), digits.target)}


def _downloaded(name: str, data_dir: Path) -> tuple[tuple[str, ...], dict[Split, _Arrays]]:
    timeout = socket.getdefaulttimeout()
    socket.setdefaulttimeout(60)  # torchvision sets none, and would wait for ever on a silent server
    try:
        return _from_torchvision(name, data_dir)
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


def _from_torchvision(name: str, data_dir: Path) -> tuple[tuple[str, ...], dict[Split, _Arrays]]:
    if name == "fashion-mnist":
        _unpack(_manual_download(name, data_dir)[0])
    splits: dict[Split, _Arrays] = {}
    for split in _SPLITS:
        if name == "svhn":
            svhn = _loader(name)(data_dir, split, download=True)
            classes = _DIGITS
            splits[split] = _Arrays(svhn.data.transpose(0, 2, 3, 1), svhn.labels)
        else:
            part = _loader(name)(data_dir, train=split == "train", download=True)
            classes = tuple(part.classes)
            splits[split] = _Arrays(part.data, part.targets)
    return classes, splits


def _unpack(folder: Path) -> None:
    """Unpack Fashion-MNIST. torchvision would download over repacked files, such as Debian's, by their MD5 sums."""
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
