"""The target's images: reading them, and finding them again from a policy."""

import numpy as np

from faa.augment.baselines import Augmentation
from faa.data.decode.decoding import Decoding
from faa.data.image_files import Broken, read_in_parallel, report_broken
from faa.data.images import Images
from faa.data.readers.unlabelled import image_files
from faa.data.settings import FileSettings
from faa.errors import InputError
from faa.progress import Progress
from faa.runs.provenance import target_behind
from faa.settings import PathLike

_FEWEST_IMAGES = 8
_MOST_IMAGES = 256


def load_target(folder: PathLike, decoding: Decoding, settings: FileSettings, progress: Progress) -> Images:
    """Read the images under `folder`, or an even sample of them. All have the label 0."""
    files = list(image_files([folder], settings.only, progress))
    files = files[:: -(-len(files) // _MOST_IMAGES)]
    decoded = dict(zip(files, read_in_parallel(decoding.read, files), strict=True))
    broken = {file: result.reason for file, result in decoded.items() if isinstance(result, Broken)}
    report_broken(broken, settings.skip_broken, progress, most=len(broken))
    pixels = [result for result in decoded.values() if not isinstance(result, Broken)]
    if len(pixels) < _FEWEST_IMAGES:
        raise InputError(
            f"--target {folder} has {len(pixels)} image(s). Give {_FEWEST_IMAGES} or, better, a few dozen."
        )
    return Images(np.stack(pixels), np.zeros(len(pixels), np.int64))


def remembered_target(augmentation: Augmentation, progress: Progress) -> PathLike | None:
    """Return the folder that a policy was matched to, if it is still there."""
    folder = target_behind(augmentation)
    if folder and not folder.exists():
        progress.warn(
            f"The policy's target images are not at {folder}, so the model takes no statistics from them. "
            "To change that, pass --target."
        )
        return None
    return folder
