"""`faa predict`: labels for new files."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from faa.data.decoding import decode_files, files_at_once, report_broken
from faa.data.folders import images_under
from faa.data.images import Images
from faa.errors import InputError
from faa.models.architecture import ModelBuilder
from faa.progress import Progress
from faa.training.metrics import predict
from faa.training.stored import load_fixed

PathLike = str | os.PathLike[str]


class Prediction(NamedTuple):
    path: str
    label: str
    confidence: float  # the label's softmax probability


def predict_files(
    run: PathLike,
    paths: Sequence[PathLike] | PathLike,
    beta: float | None = None,
    *,
    model: ModelBuilder | None = None,
    device: str = "auto",
    skip_broken: bool = False,
    progress: Progress | None = None,
) -> list[Prediction]:
    """Label image files, and all images under folders, at `beta` or else at the model's chosen β."""
    progress = progress or Progress()
    classifier, classes, side = load_fixed(run, beta, model=model, device=device)
    files = list(_files([paths] if isinstance(paths, str | os.PathLike) else paths))
    mode, step = "L" if len(classifier.mean) == 1 else "RGB", files_at_once(side)
    predictions, broken = [], dict[str, str]()
    with progress.stage("Predicting", len(files)) as advance:
        for chunk in (files[start : start + step] for start in range(0, len(files), step)):
            decoded = list(zip(chunk, decode_files(chunk, side, mode), strict=True))
            broken |= {file: picture for file, picture in decoded if isinstance(picture, str)}
            whole = [(file, picture.pixels) for file, picture in decoded if not isinstance(picture, str)]
            if whole and (skip_broken or not broken):
                images = Images(np.stack([pixels for _, pixels in whole]), np.zeros(len(whole), np.int64))
                for (file, _), row in zip(whole, softmax(predict(classifier, images), axis=1), strict=True):
                    predictions.append(Prediction(file, classes[row.argmax()], float(row.max())))
            advance(len(chunk))
    report_broken(broken, skip_broken, progress)
    return predictions


def _files(paths: Sequence[PathLike]) -> Iterator[str]:
    for path in map(Path, paths):
        if not path.exists():
            raise InputError(f"There is no file or folder {path}.")
        found = [str(path / name) for name in images_under(path)] if path.is_dir() else [str(path)]
        if not found:
            raise InputError(f"{path} holds no image in a format that faa reads.")
        yield from found
