"""The processes that train one model together under torchrun. Without it, a team of one."""

import atexit
import os
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import torch
import torch.distributed as dist
from torch import nn

from faa.errors import InputError

T = TypeVar("T")


class Team(NamedTuple):
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """The leader alone reads and writes the run folder, so the others need no access to it."""
        return self.rank == 0

    def lead(self, work: Callable[[], T]) -> T:
        """Have the leader do `work`, and give its result to all."""
        result: list[Any] = [work() if self.leads else None]
        if self.size > 1:
            dist.broadcast_object_list(result)
        return result[0]

    def averaging(self, model: nn.Module) -> nn.Module:
        """`model`, with its gradients averaged over the team."""
        return nn.parallel.DistributedDataParallel(model) if self.size > 1 else model

    def mean(self, values: torch.Tensor) -> torch.Tensor:
        if self.size > 1:
            dist.all_reduce(values)
        return values / self.size

    def agree(self, model: nn.Module) -> None:
        """Each member's BatchNorm statistics come from its own share of the batches. Take the leader's."""
        for buffer in model.buffers() if self.size > 1 else ():
            dist.broadcast(buffer, 0)


ALONE = Team()


def is_follower() -> bool:
    return _launched() and os.environ["RANK"] != "0"


def _launched() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ and os.environ.get("WORLD_SIZE", "1") != "1"


def join_team(device: torch.device) -> Team:
    if not _launched():
        return ALONE
    if device.type == "mps" or device.index is not None:
        raise InputError(f"Under torchrun, pass --device cuda or --device cpu, and not {device}.")
    if device.type == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    if not dist.is_initialized():  # it stays for the life of the process, which may train again
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
        atexit.register(dist.destroy_process_group)
    return Team(dist.get_rank(), dist.get_world_size())
