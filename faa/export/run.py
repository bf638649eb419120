"""`faa export`: trace, write, check, and only then store."""

import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch.export import Dim

from faa.data.decoding import Decoding
from faa.data.images import to_pillow
from faa.errors import InputError, RunError
from faa.export.deployed import Deployed, describe_input
from faa.export.formats import FORMATS, Runner
from faa.models.architecture import ModelBuilder
from faa.models.classifier import Classifier
from faa.progress import Progress
from faa.storage import check_output, write_keeping
from faa.training.stored import load_fixed, load_model

TOLERANCE = 0.01  # of a probability; scaling may round a few pixels the other way


class Exported(NamedTuple):
    file: Path
    beta: float | None
    difference: float  # the largest that the check found in a probability


def export_model(
    run: str | os.PathLike[str],
    out: str | os.PathLike[str],
    format: str | None = None,
    beta: float | None = None,
    *,
    model: ModelBuilder | None = None,
    progress: Progress | None = None,
) -> Exported:
    """Write a run's model, fixed at `beta` or else at its chosen β. With no `format`, the suffix of `out` decides."""
    file = Path(out)
    implied = next((name for name, known in FORMATS.items() if known.suffix == file.suffix), None)
    if format and implied and format != implied:
        raise InputError(f"--format {format} doesn't go with the suffix of {file}. Change one of them.")
    format = format or implied
    if format not in FORMATS:
        raise InputError("Pass --format onnx or --format torch, or an --out that ends in .onnx or .pt2.")
    check_output(file)
    fixed, classes, decoding = load_fixed(run, beta, model=model, device="cpu")
    about = {
        "classes": classes,
        "beta": fixed.chosen_beta,
        "image_size": decoding.side,
        "fit": decoding.fit,
        "levels": decoding.levels,
        "input": describe_input(decoding),
    }
    deployed = Deployed(fixed.to(memory_format=torch.contiguous_format), decoding).eval().requires_grad_(False)
    example = torch.from_numpy(_random_inputs(decoding, 2, (decoding.side + 5, decoding.side + 3)))
    with _quiet():
        try:
            program = torch.export.export(deployed, (example,), dynamic_shapes=[dict.fromkeys(range(3), Dim.DYNAMIC)])
            content = FORMATS[format].write(program, about)
        except RuntimeError as error:
            raise RunError(f"torch can't export this network: {str(error).strip().splitlines()[0]}") from error
        runner = FORMATS[format].open(content)
    difference = _difference(runner, load_model(run, model=model, device="cpu"), fixed.chosen_beta, decoding)
    if not difference <= TOLERANCE:
        raise RunError(f"The export's probabilities are off by up to {difference:.3g}, so {file} was not written.")
    if kept := write_keeping(file, content):
        (progress or Progress()).say(f"What was in {file} is now in {kept}.")
    return Exported(file, fixed.chosen_beta, difference)


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporters warn of their own internals. The check afterwards is what counts."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)


@torch.inference_mode()
def _difference(runner: Runner, trained: Classifier, beta: float | None, decoding: Decoding) -> float:
    """Against the model as it was trained, FiLM and Pillow included, on random pictures of several shapes."""
    side, differences = decoding.side, []
    for count, size in ((8, (side, side)), (1, (2 * side + 1, 3 * side)), (3, (side + 1, side // 2 + 1))):
        inputs = _random_inputs(decoding, count, size)
        frames = inputs if decoding.deep_channels else [to_pillow(image.transpose(2, 0, 1)) for image in inputs]
        expected = trained(torch.from_numpy(np.stack([decoding.pixels(frame) for frame in frames])) / 255, beta)
        differences.append(np.abs(runner(inputs) - expected.softmax(1).numpy()).max())
    return float(np.max(differences))


def _random_inputs(decoding: Decoding, count: int, size: tuple[int, int]) -> np.ndarray:
    blobs = np.random.default_rng(size).integers(256, size=(count, 6, 6, 3), dtype=np.uint8)
    pictures = np.stack([np.asarray(Image.fromarray(blob).resize(size)) for blob in blobs])
    pictures = np.ascontiguousarray(pictures[..., : decoding.deep_channels or decoding.channels])
    if not (decoding.deep_channels and decoding.levels):
        return pictures
    return np.interp(pictures, (0, 255), decoding.levels).astype(np.float32)
