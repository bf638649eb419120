"""A policy laid out as tables, ready to run on batches or on single images."""

import hashlib
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import torch
from PIL.Image import Image
from torch import Tensor

from faa.augment import packed
from faa.augment.draw import Draw, Draws, Fill, Words
from faa.augment.operations import OPERATIONS
from faa.augment.policy import Policy, Step, SubPolicy
from faa.devices import send

_OPERATIONS = tuple(OPERATIONS.values())
_INDEX = {name: index for index, name in enumerate(OPERATIONS)}


class Instruction(NamedTuple):
    """A step with its magnitude turned into an amount. Unlike a step, it may go beyond the operation's limit."""

    operation: int
    p: float
    amount: float
    p_negative: float

    @classmethod
    def of(cls, op: str, p: float, amount: float, sign: int | None = None) -> Self:
        p_negative = {None: 0.5, 1: 0.0, -1: 1.0}[sign] if OPERATIONS[op].signed else 0.0
        return cls(_INDEX[op], p, amount, p_negative)

    @classmethod
    def from_step(cls, step: Step) -> Self:
        limit = OPERATIONS[step.op].limit
        idle = limit > 0 and step.magnitude == 0
        return cls.of(step.op, 0.0 if idle else step.p, step.magnitude * limit, step.sign)


class Use(NamedTuple):
    op: str
    rate: float  # applications per image
    mean: float | None  # magnitude; None for an operation that has none
    largest: float | None


class Program:
    """Applies to each image one row of instructions, picked at random.

    `draw` takes all the chance from torch and the rest is deterministic, so the same draws give the same picture on
    every device, up to rounding, and can be replayed for one candidate policy after another.
    """

    def __init__(self, rows: Sequence[Sequence[Instruction]], fill: Fill = "grey") -> None:
        self.fill = fill
        self.depth = max(1, *map(len, rows))
        idle = Instruction(0, 0.0, 0.0, 0.0)
        # (rows, depth, 4), and the same numbers as lists for the compiled kernels
        self._table = torch.tensor([[*row, *[idle] * (self.depth - len(row))] for row in rows], dtype=torch.float32)
        self._rows = self._table.tolist()

    @classmethod
    def of(cls, policy: Policy) -> Self:
        return cls.of_steps([policy.always + steps for steps in policy.sub_policies or [()]], policy.fill)

    @classmethod
    def of_steps(cls, rows: Sequence[SubPolicy], fill: Fill) -> Self:
        return cls([[Instruction.from_step(step) for step in steps] for steps in rows], fill)

    def fingerprint(self) -> str:
        return hashlib.sha256(f"{self.fill}{self._rows}".encode()).hexdigest()[:8]

    def uses(self) -> list[Use]:
        """How often and how hard each operation acts, the most frequent first."""
        operations, p, amounts, _ = self._table.flatten(0, 1).double().unbind(1)
        uses = []
        for index in operations[p > 0].unique().tolist():
            operation, chosen = _OPERATIONS[int(index)], (operations == index) & (p > 0)
            rate, mean, largest = float(p[chosen].sum()) / len(self._table), None, None
            if operation.limit:
                magnitudes = amounts[chosen] / operation.limit
                mean, largest = float(magnitudes @ p[chosen] / p[chosen].sum()), float(magnitudes.max())
            uses.append(Use(operation.name, rate, mean, largest))
        return sorted(uses, key=lambda use: -use.rate)

    def draw(self, count: int, generator: torch.Generator | None = None) -> Tensor:
        """Return (count, depth, 5) uniform numbers: the row (read at depth 0), the coin, the sign, u and v."""
        return torch.rand(count, self.depth, 5, generator=generator, dtype=torch.float32, device="cpu")

    def on_batch(self, images: Tensor, chance: Tensor) -> Tensor:
        """Augment (n, C, H, W): uint8, or floats in [0, 1]. The result is of the same type."""
        if images.dtype != torch.uint8:
            return self._on_floats(images, chance)
        if not images.is_cpu:
            return self._on_floats(images / 255, chance).mul_(255).round_().byte()
        before = packed.pack(images.contiguous().numpy())
        after = np.empty_like(before)
        for index, numbers in enumerate(chance.tolist()):
            after[index] = self._on_words(before, index, numbers)
        return torch.from_numpy(packed.unpack(after, images.shape[1]))

    def on_image(self, image: Image, chance: Tensor) -> Image:
        """Augment one L or RGB image, given the draws for one."""
        result = packed.to_pillow(self._on_words(packed.from_pillow(image)[None], 0, chance.tolist()[0]), image.mode)
        result.info = image.info.copy()
        return result

    def _on_words(self, batch: Words, index: int, numbers: list[list[float]]) -> Words:
        """One image goes through all of its steps while it is in the processor's cache."""
        image, row = batch[index], self._rows[int(numbers[0][0] * len(self._rows))]
        for (operation, p, amount, p_negative), (_, coin, side, u, v) in zip(row, numbers, strict=True):
            if coin < p and image.size:  # compiled code checks no bounds
                partner = batch[(index + 1 + int(u * (len(batch) - 1))) % len(batch)]
                draw = Draw(-amount if side < p_negative else amount, u, v, self.fill, partner)
                image = _OPERATIONS[int(operation)].on_words(image, draw)
        return image

    def _on_floats(self, images: Tensor, chance: Tensor) -> Tensor:
        """One kernel call for each operation at each depth. All choices are made on the CPU, so a GPU never waits."""
        rows = self._table[(chance[:, 0, 0].double() * len(self._table)).long()]
        result = images.clone(memory_format=torch.contiguous_format)
        for depth in range(self.depth):
            operation, p, amount, p_negative = rows[:, depth].unbind(1)
            _, coin, side, u, v = chance[:, depth].unbind(1)
            amount = torch.where(side < p_negative, -amount, amount)
            applied = coin < p
            for index in operation[applied].unique().tolist():
                chosen = (applied & (operation == index)).nonzero()[:, 0]
                draws = Draws(amount[chosen], u[chosen], v[chosen], self.fill, partial(_partners, images, chosen, u))
                chosen = send(chosen, images.device)
                result[chosen] = _OPERATIONS[int(index)].on_floats(result.index_select(0, chosen), draws)
        return result


def _partners(images: Tensor, chosen: Tensor, u: Tensor) -> Tensor:
    """Any other image of the batch, as it was before the policy."""
    count = len(images)
    return images[send((chosen + 1 + (u[chosen].double() * (count - 1)).long()) % count, images.device)]
