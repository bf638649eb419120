"""What `faa inspect` shows: one screen of text, a contact sheet, and a file with the long lists."""

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure

from faa.data.findings import listed
from faa.data.inspection import Duplicate, Inspection
from faa.report.spreadsheet import to_csv
from faa.report.text import printable

_EXAMPLES = 3
_FITS = {"stretch": "stretched whole", "pad": "padded with grey", "crop": "cut at the centre"}


def describe_plan(inspection: Inspection) -> Iterator[str]:
    counts = inspection.counts["train"]
    decoding = inspection.decoding
    data = inspection.data
    if min(counts):
        yield f"The largest class has {max(counts) / min(counts):.1f} times the training images of the smallest."
    sizes = ", ".join(f"{name} {width}×{height}" for name, (width, height) in inspection.sizes.items())
    if inspection.elongation > 1:
        yield f"Sizes: {sizes}; up to {inspection.elongation:.1f} times as long as wide."
        yield f"Training sees each image {_FITS[decoding.fit]} to a square of {decoding.side} px (--fit, --image-size)."
    else:
        yield f"Sizes: {sizes}. Training sees them at {decoding.side} px (--image-size)."
    if decoding.levels:
        yield f"In images of over 8 bits, {decoding.levels.black:g} becomes black and {decoding.levels.white:g} white."
    if inspection.groups:
        yield f"Groups: {inspection.groups:,}. Every split keeps a group together."
    if data and data.test_is_drawn:
        yield f"There is no test split, so faa holds out {len(data.test):,} images and trains on {len(data.train):,}."


def describe_problems(inspection: Inspection) -> Iterator[str]:
    yield from inspection.notes
    if broken := inspection.broken:
        yield f"Broken files: {len(broken):,}. Fix them, or pass --skip-broken."
        yield from (f"  {path}: {reason}" for path, reason in list(broken.items())[:_EXAMPLES])
    if sets := inspection.duplicates:
        disputed = sum(len({member.label for member in members}) > 1 for members in sets)
        yield f"Sets of near-duplicates: {len(sets):,}, of which {disputed:,} with different labels."
        yield from (f"  {_in_a_line(members)}" for members in sets[:_EXAMPLES])
    yield from (f"Search and training will stop: {stop}" for stop in inspection.stops)
    if not (inspection.notes or broken or sets or inspection.stops):
        yield "No broken files, no duplicates, and nothing else that looks wrong."


def _in_a_line(members: list[Duplicate]) -> str:
    labels = sorted({member.label for member in members})
    words = [" = ".join(member.name for member in members[:2])]
    if len(members) > 2:
        words.append(f"and {len(members) - 2:,} more")
    if len({member.split for member in members}) > 1:
        words.append("(in several splits)")
    if len(labels) > 1:
        words.append(f"(labelled {listed(labels, 3)})")
    return " ".join(words)


def long_lists(inspection: Inspection) -> str | None:
    """Return all broken files and near-duplicates as CSV, or None if there are none."""
    rows = [("broken", path, "", "", reason) for path, reason in inspection.broken.items()]
    for number, members in enumerate(inspection.duplicates, 1):
        remark = "different labels" if len({member.label for member in members}) > 1 else ""
        rows += [(f"copies, set {number}", member.name, member.split, member.label, remark) for member in members]
    return to_csv(("finding", "path", "split", "label", "remark"), rows) if rows else None


def contact_sheet(inspection: Inspection) -> Figure:
    """Draw a row for each class, as training sees it, and for the most important sets of near-duplicates."""
    strips = inspection.sheet
    pitch = 1.15
    figure = Figure(figsize=(13, pitch * len(strips) + 0.2), layout="constrained")
    axes = figure.subplots()
    for row, strip in enumerate(strips):
        top = pitch * row
        for column, image in enumerate(strip.images):
            pixels = np.broadcast_to(image, (3, *image.shape[1:])).transpose(1, 2, 0)
            axes.imshow(pixels, extent=(column, column + 0.96, top + 0.96, top), interpolation="nearest")
        for column, caption in enumerate(strip.captions):
            axes.text(column + 0.48, top + 0.98, _short(caption), ha="center", va="top", size=8, parse_math=False)
    axes.set(
        xlim=(0, max(len(strip.images) for strip in strips)), ylim=(pitch * len(strips), 0), frame_on=False, xticks=[]
    )
    axes.set_yticks(pitch * np.arange(len(strips)) + 0.48, [_short(s.title) for s in strips], parse_math=False)
    axes.tick_params(length=0)
    return figure


def _short(name: str) -> str:
    return printable(name if len(name) <= 20 else f"{name[:19]}…")
