"""From a reader's records to decoded splits."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np
from PIL import Image

from faa.data.decode.arrays import original_of
from faa.data.decode.cache import read_through_cache
from faa.data.decode.decoding import Decoding
from faa.data.decode.perceptual_hashes import phashes_of, thumbnail_of
from faa.data.image_files import Size, sample_sizes
from faa.data.images import SPLITS, Images, Indices, Split
from faa.data.readers.records import Listing, Record
from faa.errors import InputError
from faa.progress import Advance, Progress


@dataclass(frozen=True)
class Source:
    """A data set as its owner split it."""

    classes: tuple[str, ...]
    splits: dict[Split, Images]  # those that have images
    decoding: Decoding
    broken: dict[str, str] = field(default_factory=dict)  # files that were left out, each with the reason


def sizes_of(listing: Listing) -> list[Size]:
    """Return the sizes of a sample of the training images."""
    if listing.location:
        folder = listing.folder
        return sample_sizes([os.path.join(folder, each.name) for each in listing.records if each.split == "train"], 256)
    with _reading("An item"):
        return [original_of(image, Decoding(side=1024)).size for image in listing.sample]


def decode(listing: Listing, decoding: Decoding, known: Sequence[str], progress: Progress) -> Source:
    """Decode a listing. `known` are the classes of a stored model, or of the part that was read before."""
    if not len(listing.records):
        return Source((), {}, decoding)
    broken: dict[int, str] = {}
    with progress.stage("Reading images", len(listing.records)) as advance:
        if listing.location:
            records = list(listing.records)
            folder = listing.folder.resolve()
            paths = [os.path.join(folder, record.name) for record in records]
            images, broken = read_through_cache(listing.location, paths, decoding, advance)
        else:
            records, images = _decode_items(listing, decoding, advance)
    if not (listing.location or listing.published or known) and _is_grey(images):  # as its owner's model expects
        images = replace(images, pixels=np.asarray(images.pixels)[:, :1])
        decoding = replace(decoding, channels=1)

    names, labels, splits, groups, _ = (np.array(column, object) for column in zip(*records, strict=True))
    classes, indices = _indexed(labels, listing, known)
    images = replace(images, labels=indices, names=names, groups=groups if any(groups) else None)
    splits[list(broken)] = None
    return Source(
        classes,
        {split: images[splits == split] for split in SPLITS if split in splits},
        decoding,
        {str(listing.folder / names[row]): reason for row, reason in broken.items()},
    )


def _is_grey(images: Images) -> bool:
    assert images.phashes is not None and images.formats is not None
    modes = {text.partition(" ")[2] for text in images.formats}
    return bool(images.phashes["deep_channels"].max() < 3) and all(
        mode == "deep" or mode.startswith("I") or mode in ("1", "L", "F") for mode in modes
    )


def _decode_items(listing: Listing, decoding: Decoding, advance: Advance) -> tuple[list[Record], Images]:
    """Decode data from Python. Published images get no perceptual hashes, since few commands need them."""
    pixels = np.empty((len(listing.records), decoding.channels, decoding.side, decoding.side), np.uint8)
    records = []
    thumbnails = []
    formats = []
    for row, record in enumerate(listing.records):
        records.append(Record(*record[:-1]))
        if listing.published and record.image.shape[:2] == pixels.shape[2:] and decoding.channels == 3:
            pixels[row] = np.moveaxis(record.image, -1, 0) if record.image.ndim == 3 else record.image
        elif listing.published:
            pixels[row] = decoding.pixels(Image.fromarray(record.image))
        else:
            with _reading(record.name.capitalize()):
                original = original_of(record.image, decoding)
            pixels[row] = decoding.pixels(original.frame)
            thumbnails.append(thumbnail_of(original.frame, original.size))
            formats.append(original.format)
            advance(1)
    images = Images(pixels, np.zeros(len(pixels), np.int64))
    if listing.published:
        return records, images
    return records, replace(images, phashes=phashes_of(thumbnails), formats=np.array(formats, object))


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError, KeyError, OSError) as error:
        raise InputError(
            f"{name} of the Dataset: {error}. An image is a PIL image, a path, or an array or tensor of integers or of "
            "floats from 0 to 1 that has not been normalised. A search takes a network's normalisation as preprocess."
        ) from error


def _indexed(labels: np.ndarray, listing: Listing, known: Sequence[str]) -> tuple[tuple[str, ...], Indices]:
    """Return the classes, and each label's index among them.

    From Python, a whole number is an index: into the Dataset's class names, or else into the `known` classes.
    """
    classes = sorted(set(labels))
    names: Mapping[int, str] = {}
    if not listing.location and all(re.fullmatch(r"-?[1-9]\d*|0", label) for label in classes):
        numbers = set(map(int, classes))
        if listing.class_names and min(numbers) < 0:
            raise InputError(f"Some items of the Dataset have the label {min(numbers)}. Leave them out.")
        is_numbering = all(map(str.isdecimal, known)) and list(known) == sorted(known, key=int)
        candidates = (listing.class_names, {} if is_numbering else dict(enumerate(known)))
        names = next((each for each in candidates if numbers <= each.keys()), {each: str(each) for each in numbers})
        classes = [str(number) for number in sorted(names)]
    index_of = {label: index for index, label in enumerate(classes)}
    indices = np.array([index_of[label] for label in labels], np.int64)
    return tuple(names[int(label)] if names else label for label in classes), indices
