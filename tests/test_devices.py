"""What faa does about the faults of other devices, as far as a CPU can show it."""

import pytest
import timm
import torch
import torch.nn.functional as F
from torch import nn

from faa import InputError, RunError
from faa.devices import enough_memory, pick_device
from faa.models.architecture import Architecture
from faa.models.layout import moved_for_training, supports_channels_last


class PoolsByFunction(nn.Linear):
    def forward(self, images):
        return super().forward(F.avg_pool2d(images, 3, 1, 1).mean((2, 3)))


@pytest.mark.parametrize(
    ("model", "on_cuda"),
    [("resnet18", True), ("resnest14d", False), ("resnet18d", True), (lambda count: PoolsByFunction(3, count), False)],
)
def test_channels_last_stays_away_from_apple_gpus_and_from_padded_pooling_on_cuda(model, on_cuda):
    assert callable(model) or timm.is_model(model)
    classifier = Architecture(model=model, classes=2, channels=3, image_size=32).build()
    found = [supports_channels_last(classifier, torch.device(name), 32) for name in ("cpu", "cuda", "mps")]
    assert found == [True, on_cuda, False]


def test_a_model_for_an_apple_gpu_makes_no_channels_last_maps(monkeypatch):
    classifier = Architecture(model="resnet18", width=4, classes=2, channels=3, image_size=32).build()
    monkeypatch.setattr(classifier, "to", lambda device: classifier)
    seen = []
    for layer in classifier.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.register_forward_pre_hook(lambda layer, inputs: seen.append(inputs[0].is_contiguous()))
    moved_for_training(classifier, torch.device("mps"), 32)(torch.rand(2, 3, 32, 32))
    assert set(seen) == {True}


@pytest.mark.parametrize(
    ("cause", "kind", "advice"),
    [("no kernel image is available", InputError, "CUDA 12.6"), ("out of memory", RunError, "Memory ran out")],
)
def test_a_gpu_that_cannot_compute_is_refused_before_any_work(monkeypatch, cause, kind, advice):
    def ones(*arguments, **options):
        raise RuntimeError(f"CUDA error: {cause}")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", ones)
    with pytest.raises(kind, match=advice):
        pick_device()
    assert pick_device("cpu").type == "cpu"


def test_windows_words_for_no_memory_are_known():
    with pytest.raises(RunError, match="Memory ran out"), enough_memory():
        raise RuntimeError("DefaultCPUAllocator: not enough memory: you tried to allocate 9 bytes.")
