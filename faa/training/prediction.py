"""`faa predict`: labels for new files."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from faa.data.decoding import files_at_once
from faa.data.image_files import Broken, read_in_parallel, report_broken
from faa.data.images import Images
from faa.data.walking import contents_of, selected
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
    only: str | None = None,
    skip_broken: bool = False,
    progress: Progress | None = None,
) -> list[Prediction]:
    """Label image files, and all images under folders, at `beta` or else at the model's chosen β."""
    progress = progress or Progress()
    classifier, classes, decoding = load_fixed(run, beta, model=model, device=device)
    files = list(_files([paths] if isinstance(paths, str | os.PathLike) else paths, only, progress))
    step, predictions, broken = files_at_once(decoding.side), [], dict[str, str]()
    with progress.stage("Predicting", len(files)) as advance:
        for chunk in (files[start : start + step] for start in range(0, len(files), step)):
            decoded = list(zip(chunk, read_in_parallel(decoding.read, chunk), strict=True))
            broken |= {file: result.reason for file, result in decoded if isinstance(result, Broken)}
            whole = [(file, result) for file, result in decoded if not isinstance(result, Broken)]
            if whole and (skip_broken or not broken):
                images = Images(np.stack([pixels for _, pixels in whole]), np.zeros(len(whole), np.int64))
                for (file, _), row in zip(whole, softmax(predict(classifier, images), axis=1), strict=True):
                    predictions.append(Prediction(file, classes[row.argmax()], float(row.max())))
            advance(len(chunk))
    report_broken(broken, skip_broken, progress, most=len(broken))
    return predictions


def _files(paths: Sequence[PathLike], only: str | None, progress: Progress) -> Iterator[str]:
    for path in map(Path, paths):
        if not path.exists():
            raise InputError(f"There is no file or folder {path}.")
        if not path.is_dir():
            yield str(path)
            continue
        contents = contents_of(path)
        for name in selected(contents.unreadable, only):
            progress.warn(f"{path / name} gets no label: faa doesn't read that format. Save it as .png or .jpg.")
        if not (found := selected(contents.images, only)):
            raise InputError(
                f"{path} holds no image that faa reads{f' and that matches --only {only}' if only else ''}."
            )
        yield from (str(path / name) for name in found)
