"""From a classifier to the bytes of an exported file."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.export import Dim

from faa.errors import RunError
from faa.export.check import random_inputs
from faa.export.deployed import Deployed, describe_input
from faa.export.formats import Format, Runner
from faa.export.opencv import FOR_OPENCV
from faa.runs.models import FoldedModel


class _GlobalMaxPool(nn.Module):
    """Stands in for an adaptive max pooling, which torch 2.11 can't write as ONNX."""

    def forward(self, maps: Tensor) -> Tensor:
        return maps.amax((2, 3), keepdim=True)


def exported(folded: FoldedModel, format: Format, static: bool) -> tuple[bytes, Runner]:
    """Return the file's content, and a function that runs it as a user's program would."""
    model, classes, decoding, target, licence = folded
    about = {
        "classes": classes,
        "beta": model.chosen_beta,
        "views": model.views,
        "recall": {target.label: target.share} if target and not target.is_normal else None,
        "normal": target.label if target and target.is_normal else None,
        "threshold": target and float(model.thresholds[classes.index(target.label)]),
        "temperature": float(model.temperature),
        "image_size": decoding.side,
        "fit": decoding.fit,
        "levels": decoding.levels,
        "licence": licence,
        "input": describe_input(decoding, static),
    }
    model = model.to(memory_format=torch.contiguous_format)
    for name, layer in list(model.named_modules()):
        if isinstance(layer, nn.AdaptiveMaxPool2d) and layer.output_size in (1, (1, 1)):
            model.set_submodule(name, _GlobalMaxPool())
    deployed = Deployed(model, decoding, static).eval().requires_grad_(False)
    side = decoding.side
    example = random_inputs(decoding, 1, (side, side)) if static else random_inputs(decoding, 2, (side + 5, side + 3))
    shapes = None if static else [dict.fromkeys(range(3), Dim.DYNAMIC)]
    with _quiet():
        try:
            program = torch.export.export(deployed, (torch.from_numpy(example),), dynamic_shapes=shapes)
            if static:
                program = program.run_decompositions(FOR_OPENCV)
            content = format.write(program, about)
        except RuntimeError as error:
            raise RunError(f"torch can't export this network: {_root_cause(error)}") from error
        return content, format.open(content)


def _root_cause(error: BaseException) -> str:
    """Return the innermost message, since the exporters' own say only at which stage they failed."""
    return _root_cause(error.__cause__) if error.__cause__ else str(error).strip().partition("\n")[0]


@contextmanager
def _quiet() -> Iterator[None]:
    """Silence the exporters' warnings about their own internals."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)
