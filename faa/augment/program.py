"""A policy laid out as tables, ready to run on batches or on single images."""

import hashlib
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from PIL.Image import Image
from torch import Tensor

from faa.augment.kernels import packed
from faa.augment.kernels.draw import Draw, Draws, Fill
from faa.augment.operations import OPERATIONS
from faa.augment.policy import Limits, Policy, Step, SubPolicy
from faa.devices import send

UNKNOWN = -1  # as a label
COIN = 1  # its place in a draw
_OPERATIONS = tuple(OPERATIONS.values())
_INDEX = {name: index for index, name in enumerate(OPERATIONS)}
_NEEDS_COLOUR = np.array([operation.needs_colour for operation in _OPERATIONS])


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


class _Acts(NamedTuple):
    """A column for each field of the steps whose coins came up, image by image, each image's in their order."""

    image: np.ndarray
    depth: np.ndarray
    operation: np.ndarray
    amount: np.ndarray
    u: np.ndarray
    v: np.ndarray
    partner: np.ndarray  # any other image of the batch, as it was before the policy


class Program:
    """Applies to each image one row of instructions, picked at random.

    `draw` takes all the chance from torch and the rest is deterministic, so the same draws give the same picture on
    every device, up to rounding, and can be replayed for one candidate policy after another.
    """

    def __init__(
        self, rows: Sequence[Sequence[Instruction]], fill: Fill = "grey", limits: Sequence[Limits] = ()
    ) -> None:
        """`limits` are by label. An image with no label, or with another, gets the lowest of each."""
        self.fill = fill
        # (labels + 1, operations): the largest amount, or a negative number for an operation that is kept away
        ceilings = np.full((len(limits), len(_OPERATIONS)), np.inf)
        for label, of_class in enumerate(limits):
            for op, magnitude in of_class.items():
                ceilings[label, _INDEX[op]] = magnitude * OPERATIONS[op].limit if magnitude else -1
        self._ceilings = np.vstack([ceilings, ceilings.min(0, initial=np.inf)])
        self.depth = max(1, *map(len, rows))
        idle = Instruction(0, 0.0, 0.0, 0.0)
        table = [[*row, *[idle] * (self.depth - len(row))] for row in rows]
        # (rows, depth, 4), and the same numbers as lists for single images
        self._table = torch.tensor(table, dtype=torch.float32, device="cpu")
        self._rows = self._table.tolist()

    @classmethod
    def of(cls, policy: Policy, classes: Sequence[str] | None = None) -> Self:
        """Labels count in `classes`, by default the policy's."""
        rows = [policy.always + steps for steps in policy.sub_policies or [()]]
        common = policy.common_limits()
        names = policy.classes if classes is None else classes
        limits = [policy.classes.get(name, common) for name in names]
        return cls.of_steps(rows, policy.fill, limits if common else ())

    @classmethod
    def of_steps(cls, rows: Sequence[SubPolicy], fill: Fill, limits: Sequence[Limits] = ()) -> Self:
        return cls([[Instruction.from_step(step) for step in steps] for steps in rows], fill, limits)

    def fingerprint(self) -> str:
        """By the operations' names, so that a new operation changes no other policy's."""
        rows = [
            [(_OPERATIONS[int(index)].name, *numbers) if numbers[0] else None for index, *numbers in row]
            for row in self._rows
        ]
        limits = [
            (label, _OPERATIONS[index].name, float(self._ceilings[label, index]))
            for label, index in np.argwhere(self._ceilings < np.inf).tolist()
        ]
        return hashlib.sha256(f"{self.fill}{rows}{limits or ''}".encode()).hexdigest()[:8]

    def uses(self) -> list[Use]:
        """How often and how hard each operation acts, the most frequent first."""
        operations, p, amounts, _ = self._table.flatten(0, 1).double().numpy().T
        uses = []
        for index in np.unique(operations[p > 0]):
            operation = _OPERATIONS[int(index)]
            chosen = (operations == index) & (p > 0)
            rate = float(p[chosen].sum()) / len(self._table)
            mean = None
            largest = None
            if operation.limit:
                magnitudes = amounts[chosen] / operation.limit
                mean = float(magnitudes @ p[chosen] / p[chosen].sum())
                largest = float(magnitudes.max())
            uses.append(Use(operation.name, rate, mean, largest))
        return sorted(uses, key=lambda use: -use.rate)

    def load_kernels(self) -> None:
        """Compile or load now what would otherwise be at its first use."""
        words = packed.pack(np.zeros((1, 1, 2, 3), np.uint8))  # not square, so that Rotate90 warps
        packed.unpack(words, 1)
        for use in self.uses():
            OPERATIONS[use.op].on_words(words[0], Draw(0.0, 0.0, 0.0, self.fill, words[0]))

    def draw(self, count: int, generator: torch.Generator | None = None) -> Tensor:
        """Return (count, depth, 5) uniform numbers: the row (read at depth 0), the coin, the sign, u and v."""
        return torch.rand(count, self.depth, 5, generator=generator, dtype=torch.float32, device="cpu")

    def on_batch(self, images: Tensor, chance: Tensor, labels: ArrayLike = UNKNOWN) -> Tensor:
        """Augment (n, C, H, W): uint8, or floats in [0, 1]. The result is of the same type."""
        acts = self._acts(chance, labels, is_grey=images.shape[1] == 1)
        if images.dtype != torch.uint8:
            return self._on_floats(images, acts)
        if not images.is_cpu:
            return self._on_floats(images / 255, acts).mul_(255).round_().byte()
        idle = not (images.numel() and len(acts.image))  # compiled code checks no bounds, so it gets no empty image
        return images.clone() if idle else self._on_levels(images, acts)

    def on_image(self, image: Image, chance: Tensor, label: int = UNKNOWN) -> Image:
        """Augment one L or RGB image, given the draws for one. Here plain Python chooses faster than NumPy."""
        numbers = chance.tolist()[0]
        row = self._rows[int(numbers[0][0] * len(self._rows))]
        ceilings = self._ceilings[label if 0 <= label < len(self._ceilings) else UNKNOWN]
        words = before = packed.from_pillow(image)
        for (index, p, amount, p_negative), (_, coin, side, u, v) in zip(row, numbers, strict=True):
            if coin >= p:
                continue
            operation = _OPERATIONS[int(index)]
            amount = min(amount, ceilings.item(int(index)))
            if amount >= 0 and words.size and not (operation.needs_colour and image.mode == "L"):
                words = operation.on_words(
                    words, Draw(-amount if side < p_negative else amount, u, v, self.fill, words)
                )
        return image if words is before else packed.to_pillow(words, like=image)

    def _acts(self, chance: Tensor, labels: ArrayLike, is_grey: bool) -> _Acts:
        """All choices are made here, on the CPU, so that a GPU never has to answer."""
        numbers = chance.numpy().astype(np.float64)
        count = len(chance)
        rows = self._table.numpy()[(numbers[:, 0, 0] * len(self._table)).astype(int)]
        operations = rows[..., 0].astype(int)
        label = np.reshape(labels, (-1, 1))
        label = np.where((label >= 0) & (label < len(self._ceilings)), label, UNKNOWN)
        rows[..., 2] = np.minimum(rows[..., 2], self._ceilings[label, operations])
        allowed = (rows[..., 2] >= 0) & ~(_NEEDS_COLOUR[operations] & is_grey)
        image, depth = (allowed & (numbers[..., COIN] < rows[..., 1])).nonzero()
        (operation, _, amount, p_negative) = rows[image, depth].T
        (_, _, side, u, v) = numbers[image, depth].T
        partner = (image + 1 + (u * (count - 1)).astype(int)) % max(count, 1)
        return _Acts(image, depth, operation.astype(int), np.where(side < p_negative, -amount, amount), u, v, partner)

    def _on_levels(self, images: Tensor, acts: _Acts) -> Tensor:
        """An image goes through all of its steps while it is in the processor's cache."""
        before = packed.pack(images.contiguous().numpy())
        after = before.copy()
        for row, _, operation, amount, u, v, partner in zip(*(column.tolist() for column in acts), strict=True):
            after[row] = _OPERATIONS[operation].on_words(after[row], Draw(amount, u, v, self.fill, before[partner]))
        return torch.from_numpy(packed.unpack(after, images.shape[1]))

    def _on_floats(self, images: Tensor, acts: _Acts) -> Tensor:
        """One kernel call for each operation at each depth."""
        result = images.clone(memory_format=torch.contiguous_format)
        groups = acts.depth * len(_OPERATIONS) + acts.operation
        for group in np.unique(groups):
            rows, _, operation, amount, u, v, partners = (torch.from_numpy(column[groups == group]) for column in acts)
            draws = Draws(amount.float(), u, v, self.fill, partial(_pick, images, partners))
            rows = send(rows, images.device)
            result[rows] = _OPERATIONS[operation[0]].on_floats(result.index_select(0, rows), draws)
        return result


def _pick(images: Tensor, rows: Tensor) -> Tensor:
    return images[send(rows, images.device)]
