"""The processes that train one model together under torchrun. Without it, a group of one."""

import atexit
import os
from collections.abc import Callable, Iterable
from importlib import import_module
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch import nn

from faa.errors import InputError


class ProcessGroup(NamedTuple):
    rank: int = 0
    size: int = 1

    @property
    def is_main(self) -> bool:
        """The main process alone reads and writes the run folder, so the others need no access to it."""
        return self.rank == 0

    def on_main[T](self, work: Callable[[], T]) -> T:
        """Have the main process do `work`, and give its result to all."""
        result: list[Any] = [work() if self.is_main else None]
        if self.size > 1:
            dist.broadcast_object_list(result)
        return result[0]

    def data_parallel(self, model: nn.Module) -> nn.Module:
        """`model`, with its gradients averaged over the group."""
        return nn.parallel.DistributedDataParallel(model) if self.size > 1 else model

    def mean(self, values: torch.Tensor) -> torch.Tensor:
        if self.size > 1:
            dist.all_reduce(values)
        return values / self.size

    def broadcast(self, tensors: Iterable[torch.Tensor]) -> None:
        """Overwrite `tensors` with the main process's."""
        for tensor in tensors if self.size > 1 else ():
            dist.broadcast(tensor, 0)


SINGLE_PROCESS = ProcessGroup()


def is_follower() -> bool:
    return _launched() and os.environ["RANK"] != "0"


def _launched() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ and os.environ.get("WORLD_SIZE", "1") != "1"


def join_process_group(device: str) -> ProcessGroup:
    if not _launched():
        return SINGLE_PROCESS
    if device not in ("auto", "cpu", "cuda") or (device == "auto" and torch.backends.mps.is_available()):
        raise InputError(f"Under torchrun, pass --device cuda or --device cpu, and not {device}.")
    on_gpus = device != "cpu" and torch.cuda.is_available()
    if on_gpus:
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    if not dist.is_initialized():  # it stays for the life of the process, which may train again
        # torch imports this later, and its default arguments would then keep the group's threads alive beyond
        # `destroy_process_group`. One that still works while Python shuts down aborts the process.
        import_module("torch.distributed.nn")
        dist.init_process_group("nccl" if on_gpus else "gloo")
        atexit.register(dist.destroy_process_group)
    return ProcessGroup(dist.get_rank(), dist.get_world_size())
