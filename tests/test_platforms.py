"""Containers, SLURM, upgrades, firewalls and several processes."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import huggingface_hub
import pytest
import timm
import torch
from conftest import write_folder

import faa as package
from faa import export_model, machine, train_model
from faa.augment.baselines import resolve
from faa.data.images import Images
from faa.devices import pick_device
from faa.export.onnx_runtime import onnx_session
from faa.models.classifier import save_weights
from faa.parallel.pool import local_workers
from faa.training.batches import BatchStage, DeviceDataset, epoch_batches
from faa.training.distributed import ProcessGroup
from faa.training.recipes import SGD

CPU = torch.device("cpu")


@pytest.fixture
def large_host(monkeypatch, tmp_path):
    """96 cores and 512 GB. Returns the folder of its control groups."""
    monkeypatch.setattr(os, "cpu_count", lambda: 96)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(96), raising=False)
    monkeypatch.setattr("psutil.virtual_memory", lambda: type("Memory", (), {"total": 2**39}))
    monkeypatch.setattr("joblib.externals.loky.backend.context._cpu_count_cgroup", lambda count: count)
    monkeypatch.setattr(machine, "_CGROUP", tmp_path)
    monkeypatch.setattr(machine, "_OWN_CGROUP", tmp_path / "own")
    assert local_workers(CPU, 1) == 96
    return tmp_path


@pytest.mark.parametrize("limit", ["quota", "SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE"])
def test_workers_torch_and_onnxruntime_get_the_cores_that_were_granted(large_host, monkeypatch, limit):
    if limit == "quota":
        monkeypatch.setattr("joblib.externals.loky.backend.context._cpu_count_cgroup", lambda count: 2)
    else:
        monkeypatch.setenv(limit, "2")
    threads = [96]
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads[-1])
    monkeypatch.setattr(torch, "set_num_threads", threads.append)
    monkeypatch.setattr("onnxruntime.InferenceSession", lambda model, options, providers: options)
    pick_device("cpu")
    assert (local_workers(CPU, 1), threads[-1], onnx_session(b"").intra_op_num_threads) == (2, 2, 2)


@pytest.mark.parametrize(
    "limit", ["memory.max", "job/memory.max", "memory/memory.limit_in_bytes", "SLURM_MEM_PER_NODE"]
)
def test_workers_fit_into_the_memory_that_was_granted(large_host, monkeypatch, limit):
    (large_host / "own").write_text("0::/job/step\n")
    (large_host / "job/step").mkdir(parents=True)
    (large_host / "job/step/memory.max").write_text("max\n")
    if limit.startswith("SLURM"):
        monkeypatch.setenv(limit, "4096")
    else:
        (large_host / limit).parent.mkdir(exist_ok=True)
        (large_host / limit).write_text(f"{2**32}\n")
    assert local_workers(CPU, 1) == 3


def test_a_kernel_is_compiled_again_when_another_file_that_it_uses_changes():
    kernels = Path("kernels")
    kernels.mkdir()
    shutil.copy(Path(package.__file__).parent / "augment/kernels/jit.py", kernels)
    (kernels / "kernel.py").write_text("from jit import jit\nfrom levels import WHITE\n@jit\ndef white(): return WHITE")
    for level in (255, 65535):
        (kernels / "levels.py").write_text(f"WHITE = {level}")
        command = [sys.executable, "-c", "from kernel import white; print(white())"]
        assert int(subprocess.check_output(command, cwd=kernels)) == level
    assert list(kernels.glob("__pycache__/*.nbi"))


def test_cached_weights_are_used_without_asking_the_hub_and_their_licence_is_recorded(monkeypatch, heard):
    config = timm.get_pretrained_cfg("test_resnet")
    repository = Path("hub", "models--" + config.hf_hub_id.replace("/", "--"))
    (repository / "refs").mkdir(parents=True)
    (repository / "refs/main").write_text("abc")
    (repository / "snapshots/abc").mkdir(parents=True)
    (repository / "snapshots/abc/model.safetensors").write_bytes(save_weights(timm.create_model("test_resnet")))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", "hub")
    monkeypatch.setattr("timm.models._hub.hf_hub_download", lambda *_, **__: pytest.fail("The hub was asked."))
    root = write_folder(Path("set"), {"a": 6, "b": 6})
    run = train_model(root, model="test_resnet", pretrained=True, epochs=1, image_size=32, progress=heard).run
    assert f"weights is {config.license}." in heard.text
    assert json.loads((run / "run.json").read_text())["settings"]["licence"] == config.license == "apache-2.0"
    about = {"licence": ""}
    torch.export.load(export_model(run, "model.pt2").file, extra_files=about)
    assert json.loads(about["licence"]) == "apache-2.0"


def test_under_torchrun_a_process_takes_its_own_gpu_before_it_touches_any(monkeypatch):
    class Touched(Exception):
        pass

    def touch(device):
        raise Touched

    chosen = []
    for name, value in {"TORCHELASTIC_RUN_ID": "1", "WORLD_SIZE": "2", "RANK": "1", "LOCAL_RANK": "1"}.items():
        monkeypatch.setenv(name, value)
    for name, value in {"is_available": lambda: True, "device_count": lambda: 2, "set_device": chosen.append}.items():
        monkeypatch.setattr(torch.cuda, name, value)
    for name, value in {"is_initialized": True, "get_rank": 1, "get_world_size": 2}.items():
        monkeypatch.setattr(torch.distributed, name, lambda value=value: value)
    monkeypatch.setattr("faa.devices._check_kernels", touch)
    with pytest.raises(Touched):
        train_model("digits", device="cuda")
    assert chosen == [1]


def test_each_process_draws_its_own_crops():
    pixels = torch.randint(256, (1, 3, 16, 16), dtype=torch.uint8).repeat(64, 1, 1, 1).numpy()
    dataset = DeviceDataset(Images(pixels, torch.zeros(64, dtype=torch.int64).numpy()), CPU)
    stage = BatchStage(resolve("crop").program, "shift", SGD, classes=2, epoch=0)
    first, second = (next(epoch_batches(dataset, stage, 0, ProcessGroup(rank, 2)))[0] for rank in range(2))
    assert (first == second).flatten(1).all(1).sum() < 8
