"""Kills, full disks and second processes. FAA_KILLS=20 gives the full fault test."""

import errno
import json
import os
import random
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pytest
import torch
from conftest import write_folder

from faa import InputError, RunError, load_model, load_policy, search_policy, train_model
from faa.progress import Progress
from faa.runs.folder import Run
from faa.search.frozen import Frozen

DATA = "--dataset digits --imbalance step:5 --subset 400 --device cpu"
COMMANDS = {
    "search": f"search {DATA} --folds 2 --rounds 2 --trials 30 --top 2 --epochs 8 --width 8 --slice 32 --workers 1",
    "train": f"train {DATA} --yoto --retrain --policy trivial --width 2 --epochs 6",
}


def start(command, folder):
    """Return the process as soon as it has begun to work."""
    arguments = [sys.executable, "-m", "faa", *COMMANDS[command].split(), "--run", "run"]
    process = subprocess.Popen(arguments, cwd=folder, env=os.environ | {"OMP_NUM_THREADS": "1"})
    while not (folder / "run/run.json").exists():
        assert process.poll() is None
        time.sleep(0.01)
    return process


def result(folder):
    files = {file.relative_to(folder): file.read_bytes() for file in folder.glob("run/**/*") if file.is_file()}
    if Path("run/policy.json") in files:
        files[Path("run/policy.json")] = load_policy(folder / "run/policy.json").sub_policies  # less the time taken
    return files


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    @cache
    def run(command):
        folder = tmp_path_factory.mktemp(command)
        assert start(command, folder).wait() == 0
        first, last = ((folder / "run" / name).stat().st_mtime for name in ("run.json", "report.html"))
        return result(folder), last - first

    return run


@pytest.mark.parametrize("seed", range(int(os.environ.get("FAA_KILLS", 4))))
def test_a_run_that_is_killed_and_continued_leaves_the_same_files(seed, undisturbed, faa, tmp_path):
    command = list(COMMANDS)[seed % 2]
    expected, seconds = undisturbed(command)
    process = start(command, tmp_path)
    # A kill that comes too late would prove nothing, so the report, which is written last, is made to wait for ever.
    os.mkfifo(tmp_path / f"run/.report.html.{process.pid}.partial")
    time.sleep(seconds * random.Random(seed).random())
    process.kill()
    assert process.wait() == -signal.SIGKILL
    assert faa(*COMMANDS[command].split(), "--run", "run")[0] == 0
    assert result(tmp_path) == expected


class Interrupting(Progress):
    """Presses Ctrl-C after `after` reports of the stage called `label`."""

    def __init__(self, label, after):
        self.label, self.left = label, after

    @contextmanager
    def stage(self, label, total, **_):
        def advance(amount):
            self.left -= label == self.label
            if not self.left:
                raise KeyboardInterrupt

        yield advance


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_finished_trials_are_not_run_again_and_a_torn_line_is_survived(preset, monkeypatch):
    options = {"folds": 1, "rounds": 1, "trials": 25, "epochs": 2, "model": "small", "width": 4, "subset": 300}
    expected = search_policy("digits", run="whole", preset=preset, **options)
    with pytest.raises(KeyboardInterrupt):
        search_policy("digits", run="run", preset=preset, progress=Interrupting("Trying candidates", 23), **options)
    journal, views, view = next(Path("run/studies").glob("*.journal")), [], Frozen.after
    journal.write_bytes(journal.read_bytes()[:-5])
    monkeypatch.setattr(Frozen, "after", lambda *arguments: views.append(1) or view(*arguments))
    assert search_policy("digits", run="run", preset=preset, **options).sub_policies == expected.sub_policies
    assert len(views) == 3 * (5 if preset == "paper" else 1)
    assert Path("run/trials.csv").read_text() == Path("whole/trials.csv").read_text()


@pytest.mark.parametrize("network", [{"width": 2}, {"model": "test_resnet", "image_size": 16}])  # SGD and AdamW
def test_a_training_continues_after_its_last_epoch_to_the_same_weights(network, heard):
    options = {"yoto": True, "epochs": 4, "subset": 150, "imbalance": "step:5", "device": "cpu"} | network
    train_model("digits", run="whole", **options)
    with pytest.raises(KeyboardInterrupt):
        train_model("digits", run="run", progress=Interrupting("Training", 6), **options)
    train_model("digits", run="run", progress=heard, **options)
    assert "Continuing after epoch 2" in heard.text
    assert Path("run/model.safetensors").read_bytes() == Path("whole/model.safetensors").read_bytes()


def test_two_runs_cannot_share_a_folder(faa):
    with Run.start("train", "digits", {}, "run"):
        code, _, err = faa("train", "--dataset", "digits", "--run", "run")
    assert (code, "Another process is working in run" in err) == (2, True)


def test_a_full_disk_ends_the_run_with_advice_and_loses_no_finished_epoch(faa, monkeypatch):
    command, sync = (
        ["train", "--dataset", "digits", "--model", "small", "--width", "4", "--epochs", "3", "--run", "run"],
        os.fsync,
    )

    def fill_up(file):
        if Path("run/checkpoint.safetensors").exists():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fill_up)
    code, _, err = faa(*command)
    assert (code, "No space left on device. Make room" in err) == (1, True)
    monkeypatch.setattr(os, "fsync", sync)
    code, _, err = faa(*command)
    assert (code, "Continuing after epoch 1" in err) == (0, True)


def test_exhausted_gpu_memory_says_what_to_do(monkeypatch):
    def exhaust(*arguments):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB")

    monkeypatch.setattr(torch.Tensor, "backward", exhaust)
    with pytest.raises(RunError, match=r"CUDA out of memory.*--width"):
        train_model("digits", model="small")
    monkeypatch.setattr(torch.nn.Conv2d, "forward", exhaust)  # already when the network is tried out
    with pytest.raises(RunError, match="Memory ran out"):
        train_model("digits", model="small", yoto=True)


class Trap:
    def __reduce__(self):
        return open, ("sprung", "w")


def test_someone_elses_run_folder_or_weights_run_no_code_and_fetch_nothing(tmp_path):
    root = write_folder(tmp_path / "set", {"a": 5, "b": 5})
    train_model(root, model="small", epochs=1, run="run")
    torch.save(Trap(), "trap.pt")
    Path("run/model.safetensors").write_bytes(Path("trap.pt").read_bytes())
    with pytest.raises(InputError, match="damaged"):
        load_model("run")
    with pytest.raises(InputError, match="doesn't hold weights"):
        train_model(root, model="test_resnet", weights="trap.pt")
    assert not Path("sprung").exists()

    record = json.loads(Path("run/run.json").read_text())
    record["settings"]["architecture"]["model"] = "hf-hub:someone/model"
    Path("run/run.json").write_text(json.dumps(record))
    with pytest.raises(InputError, match="timm network's name"):
        load_model("run")
