"""Training with a policy and YOTO, against a bare step on tensors that are ready."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from stopwatch import Ratio, Row, race

from faa.augment.baselines import resolve
from faa.data.images import Images
from faa.data.loading import load_data
from faa.data.settings import DataSettings
from faa.models.architecture import Architecture
from faa.models.dial import Dial
from faa.progress import Progress
from faa.training.loop import Trainer
from faa.training.recipes import QUICK

CPU = torch.device("cpu")


def bare_epoch(architecture: Architecture, images: Images) -> Callable[[], None]:
    """With our layout, precision and optimiser, so that only the data path, FiLM and the loss differ."""
    network = architecture.build().network
    (pixels, labels) = images.tensors(CPU)
    pixels = pixels.contiguous(memory_format=torch.channels_last)
    optimiser = torch.optim.SGD(network.parameters(), 0.01, 0.9, weight_decay=1e-3, nesterov=True, fused=True)

    def epoch() -> None:
        for x, y in zip(pixels.split(QUICK.batch_size), labels.split(QUICK.batch_size), strict=True):
            with torch.autocast("cpu", torch.bfloat16, enabled=architecture.uses_bfloat16(CPU)):
                loss = F.cross_entropy(network(x), y)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()

    return epoch


def rows() -> Iterator[Row]:
    for width, steps in ((64, 4), (16, 32)):
        images = load_data("cifar10", DataSettings(subset=steps * QUICK.batch_size), Progress()).train.loaded()
        plain = Architecture(model="resnet18", width=width, classes=10, channels=3, image_size=32)
        trainer = Trainer(replace(plain, dial=Dial()), images, resolve("cifar10"), QUICK, seed=0, device=CPU)
        seconds = race({"ours": trainer.run_epoch, "bare": bare_epoch(plain, images)}, rounds=25, threads=None)
        ratio = Ratio.of(seconds["bare"], seconds["ours"])
        measured = f"{ratio:.0%} of the bare step: {len(images) / np.median(seconds['ours']):,.0f} images/s"
        if width == 64:
            yield Row("Training ResNet18 with a policy and YOTO", measured, "90%", ratio.median >= 0.9)
        else:
            yield Row(f"The same at `--width {width}`", measured)
