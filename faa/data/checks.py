"""What a decoded data set must have, and what its owner should be told of."""

import numpy as np

from faa.data.decode.decoding import Decoding
from faa.data.decode.source import Source
from faa.data.findings import Findings, listed
from faa.data.images import Images, Split
from faa.errors import InputError


def check_classes(name: str, source: Source) -> None:
    if "train" not in source.splits:
        raise InputError(f"{name} has no training images, only {listed(source.splits)}. Name the training split train.")
    counts = source.splits["train"].counts(len(source.classes))
    if np.count_nonzero(counts) < 2:
        raise InputError(
            f"{name} has training images of one class, {_names(source.classes, counts > 0)}, and needs two or more. "
            r"Give a folder with a sub-folder for each class, or a CSV file of labels. If the class is in a file's "
            r"name, as in cat_12.jpg, pass --label-from '(.+)_\d+'."
        )
    if empty := _names(source.classes, counts == 0):
        raise InputError(f"No training image is of the class(es) {empty}. Add some, or see --relabel.")


def check_groups(source: Source) -> None:
    homes: dict[str, tuple[Split, str]] = {}
    for split, images in source.splits.items():
        for row, group in enumerate(() if images.groups is None else images.groups):
            home, member = homes.setdefault(group, (split, images.name_of(row)))
            if group and home != split:
                raise InputError(
                    f"The group {group} is in {home} ({member}) and in {split} ({images.name_of(row)}). "
                    "Keep each group in one split, or give no splits and let faa draw them."
                )


def note_duplicates(source: Source, findings: Findings) -> None:
    parts = source.splits.values()
    labels, duplicates = (np.concatenate([getattr(part, name) for part in parts]) for name in ("labels", "duplicates"))
    if extra := len(labels) - len(np.unique(duplicates)):
        note = f"{extra:,} image(s) are near-duplicates of others. Splits that faa draws keep them together."
        sets, _ = np.unique(np.stack([duplicates, labels]), axis=1)
        if disputed := np.count_nonzero(np.bincount(sets) > 1):
            note += f" {disputed:,} set(s) of them have different labels, which `faa inspect` lists."
        findings.note(note)
    note_look_alikes(source, findings)


def note_look_alikes(source: Source, findings: Findings) -> None:
    parts = source.splits.values()
    tight, loose = (np.concatenate([getattr(part, name) for part in parts]) for name in ("duplicates", "look_alikes"))
    count = np.count_nonzero(np.bincount(loose)[loose] > np.bincount(tight)[tight])
    if count and all(images.groups is None for images in parts):
        findings.note(
            f"{count:,} images are in larger sets of look-alikes, as of one product, which a split may part. If "
            "some show one object or video, say which with --group-by or a group column."
        )


def _names(classes: tuple[str, ...], chosen: np.ndarray) -> str:
    return listed(classes[index] for index in np.flatnonzero(chosen))


def check_depth(images: Images, decoding: Decoding) -> None:
    if images.phashes is None:
        return
    for row in np.flatnonzero(images.phashes["deep_channels"]).tolist():
        low, *_, high = images.phashes["extent"][row]
        if objection := decoding.objection_to(low, high):
            raise InputError(f"{images.name_of(row)}: {objection}.")


def describe_clipping(images: Images, decoding: Decoding) -> str | None:
    """Name the high-bit-depth images whose values reach far beyond the intensity window."""
    if images.phashes is None or not decoding.levels:
        return None
    black, white = decoding.levels
    _, low, high, _ = images.phashes["extent"].T
    is_far = (images.phashes["deep_channels"] > 0) & (np.maximum(black - low, high - white) > white - black)
    names = listed(map(images.name_of, np.flatnonzero(is_far).tolist()), 3)
    return f"Values far beyond the training images' {black:g} to {white:g} are clipped in {names}." if names else None


def note_single_images(classes: tuple[str, ...], train: Images, findings: Findings) -> None:
    if single := _names(classes, train.counts(len(classes)) == 1):
        findings.note(f"Only one training image of: {single}. It stays in training, and is never held out.")
