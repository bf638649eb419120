"""Training with a policy and YOTO, and scoring over the β grid, against the bare network."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from stopwatch import Ratio, Row, cifar, race

from faa.augment.baselines import resolve
from faa.data.images import Images
from faa.models.architecture import Architecture
from faa.models.beta_range import BetaRange
from faa.training.inference import raw_logits
from faa.training.loop import Trainer
from faa.training.optimisers import build_optimisers, set_lr
from faa.training.recipes import FROM_SCRATCH

CPU = torch.device("cpu")


def bare_epoch(architecture: Architecture, images: Images) -> Callable[[], None]:
    """With our layout, precision and optimiser, so that only the data path, FiLM and the loss differ."""
    model = architecture.build()
    bfloat16 = architecture.uses_bfloat16(CPU)
    (pixels, labels) = images.tensors(CPU)
    pixels = pixels.contiguous(memory_format=torch.channels_last)
    optimisers = build_optimisers(model, FROM_SCRATCH, fused_sgd=True, bfloat16=bfloat16)
    set_lr(optimisers, 0.01)

    def epoch() -> None:
        for x, y in zip(pixels.split(FROM_SCRATCH.batch_size), labels.split(FROM_SCRATCH.batch_size), strict=True):
            with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
                loss = F.cross_entropy(model.network(x), y)
            model.zero_grad()
            loss.backward()
            for optimiser in optimisers:
                optimiser.step()

    return epoch


def rows() -> Iterator[Row]:
    for width, steps in ((64, 4), (16, 32)):
        images = cifar(steps * FROM_SCRATCH.batch_size)
        plain = Architecture(model="resnet18", width=width, classes=10, channels=3, image_size=32)
        trainer = Trainer(
            replace(plain, beta_range=BetaRange()), images, resolve("cifar10"), FROM_SCRATCH, seed=0, device=CPU
        )
        seconds = race({"ours": trainer.run_epoch, "bare": bare_epoch(plain, images)}, rounds=25, threads=None)
        ratio = Ratio.from_rounds(seconds["bare"], seconds["ours"])
        measured = f"{ratio:.0%} of the bare step: {len(images) / np.median(seconds['ours']):,.0f} images/s"
        yield Row(f"Training ResNet18 at width {width}, with a policy and YOTO", measured)

    sweep = partial(raw_logits, trainer.model, images)
    seconds = race({"nine": partial(sweep, BetaRange().grid()), "one": partial(sweep, [0.99])}, threads=None)
    yield Row("Scoring at nine values of β", f"{Ratio.from_rounds(seconds['nine'], seconds['one']):.2f} one pass")
