"""Starting a private Ray, or joining the user's.

A plain `ray.init()` requests cloud metadata addresses, listens on every interface and joins any cluster that it
finds. `guarded` prevents all three. It replaces a private function, so setup.cfg admits only the Ray versions
with which that was traced (2.58 to 2.61).
"""

import logging
import math
import os
import secrets
import socket
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from typing import Any, NamedTuple
from unittest import mock

import torch

from faa.errors import InputError, RunError
from faa.parallel.settings import WorkerSettings

# Ray reads some of these once, at import, so they stay for the life of the process.
_PRIVATE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # loopback only, on Linux too
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_AUTO_CONNECT": "0",
    "TUNE_DISABLE_AUTO_INIT": "1",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or under `uv run`, Ray packs up the current folder, photos included
}
_OUR_TOKEN = secrets.token_hex(32)
_LONGEST_PARENT = 24  # characters of the folder that holds Ray's, since socket paths end at 107 bytes
_TUNE = {
    "RAY_AIR_NEW_OUTPUT": "0",  # which prints at any verbosity
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": str(10**9),  # our run folder is what a run continues from
    "TUNE_WARN_EXCESSIVE_EXPERIMENT_CHECKPOINT_SYNC_THRESHOLD_S": "0",
    "TUNE_MAX_PENDING_TRIALS_PG": "1",  # until the number of workers is known
}
NODE: dict[str, Any] = {"include_dashboard": False, "resources": {"TPU": 0}}  # with no count, Ray asks the cloud
_QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}


class Capacity(NamedTuple):
    workers: int
    device: torch.device
    threads: int
    gpu_share: float
    is_private: bool = False  # we have started it, so it has no other node

    @property
    def needs(self) -> dict[str, float]:
        """The resources of each worker."""
        return {"CPU": self.threads, "GPU": self.gpu_share}

    def has_room(self) -> bool:
        import ray

        nodes = (node["Resources"] for node in ray.nodes() if node["Alive"])
        return any(all(node.get(name, 0) >= need for name, need in self.needs.items()) for node in nodes)


def confine_ray() -> None:
    """Make the settings that keep a Ray that faa starts on this machine. Ray reads them when it is first imported.

    Call this first if your program imports Ray itself, as it does for Tune's callbacks.
    """
    if "ray" in sys.modules and not _is_confined():
        raise InputError(
            "Ray was imported before faa could confine it to this machine. Call faa.confine_ray() before importing "
            "it, or start it yourself with ray.init(), or pass workers=1 and no callbacks."
        )
    os.environ.update(_PRIVATE)
    os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=os.environ.get("RAY_AUTH_TOKEN") or _OUR_TOKEN)


def _is_confined() -> bool:
    if any(os.environ.get(name) != value for name, value in _PRIVATE.items()):
        return False
    from ray._private import ray_constants

    return not ray_constants.ENABLE_RAY_CLUSTER  # else the variables were set after the import


@contextmanager
def guarded() -> Iterator[None]:
    """Within this block, a Ray node that is started with `NODE` stays on this machine."""
    before = {name: os.environ.get(name) for name in ("RAY_AUTH_MODE", "RAY_AUTH_TOKEN", "RAY_TMPDIR")}
    if before["RAY_AUTH_TOKEN"] == _OUR_TOKEN:
        before |= {"RAY_AUTH_MODE": None, "RAY_AUTH_TOKEN": None}
    confine_ray()
    parents = (before["RAY_TMPDIR"], tempfile.gettempdir(), "/tmp" if os.name == "posix" else None)
    parent = next((path for path in parents if path and len(path) <= _LONGEST_PARENT and os.path.isdir(path)), None)
    with tempfile.TemporaryDirectory(prefix="faa-", dir=parent, ignore_cleanup_errors=True) as folder:
        os.environ["RAY_TMPDIR"] = folder
        import ray
        from ray._private import services

        if not hasattr(services, "start_api_server"):
            raise RunError(f"faa can't start Ray {ray.__version__} privately. Install Ray 2.61, or pass --workers 1.")
        _forget_token()
        try:
            # That process makes the metadata requests, and no setting turns them off.
            with mock.patch.object(services, "start_api_server", return_value=(None, None)):
                yield
        finally:
            _shut_down()
            _restore(before)
            _forget_token()  # which would outrank the user's, if this process joins a cluster later


def _forget_token() -> None:
    import_module("ray._raylet").AuthenticationTokenLoader.instance().reset_cache()


def _restore(variables: Mapping[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def _shut_down() -> None:
    """Stop Ray and kill its workers, since a busy one would run on for a while."""
    import psutil
    import ray

    workers = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if process.name().startswith("ray::"):
                workers.append(process)
    ray.shutdown()
    for worker in workers:
        with suppress(psutil.Error):
            worker.kill()


@contextmanager
def tune_environment() -> Iterator[None]:
    """Set Tune's variables. Enter this before Ray starts: its native threads can crash if one is added later."""
    before = {name: os.environ.get(name) for name in _TUNE}
    os.environ.update(_TUNE)
    try:
        yield
    finally:
        _restore(before)


def _running() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


@contextmanager
def local(workers: int, threads: int, device: torch.device) -> Iterator[Capacity]:
    """Use the Ray that the calling program has started, or else a private one for the length of the block."""
    gpus = torch.cuda.device_count() if device.type == "cuda" else 0
    if gpus and device.index is not None:
        raise InputError(f"--device {device} needs --workers 1. To share one GPU, name it in CUDA_VISIBLE_DEVICES.")
    with ExitStack() as stack:
        if is_private := not _running():
            stack.enter_context(guarded())
            import ray

            ray.init(address="local", num_cpus=workers * threads, num_gpus=gpus, **NODE, **_QUIET)
        yield Capacity(workers, device, threads, _gpu_share(workers, gpus) if gpus else 0, is_private)


def _gpu_share(workers: int, gpus: int) -> float:
    """Return each worker's share of a GPU."""
    return 1 / math.ceil(workers / gpus) if workers > gpus > 0 else 1


@contextmanager
def joined(settings: WorkerSettings, device: str, units: int) -> Iterator[Capacity]:
    """Join a running cluster. Units go to its GPUs if it has any, whatever this node has."""
    import ray

    with ExitStack() as stack:
        if not _running():
            _join(str(settings.ray_address))
            stack.callback(ray.shutdown)
        total = ray.cluster_resources()
        if device not in ("auto", "cpu", "cuda"):
            raise InputError(f"--device {device}: on a cluster, choose from auto, cpu and cuda.")
        on_gpus = device == "cuda" or (device == "auto" and "GPU" in total)
        gpus = int(total.get("GPU", 0))
        slots = min(total.get("CPU", 0) // settings.threads, gpus if on_gpus else units)
        workers = min(settings.workers or int(slots), units)
        gpu_share = _gpu_share(workers, gpus) if on_gpus else 0
        capacity = Capacity(workers, torch.device("cuda" if on_gpus else "cpu"), settings.threads, gpu_share)
        if not capacity.has_room():
            raise InputError(
                f"No node of the cluster has {settings.threads} CPU(s){' and a GPU' if on_gpus else ''}. "
                "Add one, or change --threads or --device."
            )
        yield capacity


def _join(address: str) -> None:
    import ray
    from ray._private import ray_constants

    wants_uv = "RAY_ENABLE_UV_RUN_RUNTIME_ENV" in os.environ and ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV
    try:
        if address != "auto":  # Ray itself would keep trying for minutes
            host, port = address.split(":")
            socket.create_connection((host, int(port)), timeout=10).close()
        with mock.patch.object(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", wants_uv):  # it was read at import
            ray.init(address=address, **_QUIET)
    except (OSError, OverflowError, RuntimeError, ray.exceptions.RayError) as error:
        raise InputError(
            f"Can't join a Ray cluster at {address}: {str(error).strip().splitlines()[0]} "
            "Run faa on one of its nodes, and check the address with `ray status`."
        ) from error
