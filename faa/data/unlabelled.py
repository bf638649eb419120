"""Images that come without labels: those to predict, and those of a target site."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from faa.data.decoding import Decoding
from faa.data.image_files import Broken, read_in_parallel, report_broken
from faa.data.images import Images
from faa.data.settings import FileSettings
from faa.data.walking import contents_of, selected
from faa.errors import InputError
from faa.progress import Progress
from faa.settings import PathLike

FEWEST_TARGET_IMAGES = 8
MOST_TARGET_IMAGES = 256


def image_files(paths: Sequence[PathLike], only: str | None, progress: Progress) -> Iterator[str]:
    for path in map(Path, paths):
        if not path.exists():
            raise InputError(f"There is no file or folder {path}.")
        if not path.is_dir():
            yield str(path)
            continue
        contents = contents_of(path)
        for name in selected(contents.unreadable, only):
            progress.warn(f"{path / name} is left out: faa doesn't read that format. Save it as .png or .jpg.")
        if not (found := selected(contents.images, only)):
            raise InputError(
                f"{path} holds no image that faa reads{f' and that matches --only {only}' if only else ''}."
            )
        yield from (str(path / name) for name in found)


def load_target(folder: PathLike, decoding: Decoding, settings: FileSettings, progress: Progress) -> Images:
    """The images under `folder`, or an even sample of them. All have the label 0."""
    files = list(image_files([folder], settings.only, progress))
    files = files[:: -(-len(files) // MOST_TARGET_IMAGES)]
    decoded = dict(zip(files, read_in_parallel(decoding.read, files), strict=True))
    broken = {file: result.reason for file, result in decoded.items() if isinstance(result, Broken)}
    report_broken(broken, settings.skip_broken, progress, most=len(broken))
    pixels = [result for result in decoded.values() if not isinstance(result, Broken)]
    if len(pixels) < FEWEST_TARGET_IMAGES:
        raise InputError(
            f"--target {folder} has {len(pixels)} image(s). Give {FEWEST_TARGET_IMAGES} or, better, a few dozen."
        )
    return Images(np.stack(pixels), np.zeros(len(pixels), np.int64))
