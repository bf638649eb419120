"""A policy laid out as tables, ready to run on batches or on single images."""

import copy
import hashlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from PIL.Image import Image
from torch import Tensor

from faa.augment.geometry import Geometry
from faa.augment.kernels.parameters import SAMPLED_OP, Batch, Fill, OpParameters, SampledOps
from faa.augment.kernels.pillow import from_pillow, to_pillow
from faa.augment.operations import OPERATIONS, Operation
from faa.augment.policy import Limits, Policy, Step, SubPolicy
from faa.augment.sampling import sample_operations
from faa.augment.uses import Use, uses_of
from faa.devices import send

Groups = list[tuple[Operation, SampledOps]]  # kernel calls, in their order

_VALUES_FOR_A_THREAD = 2**20  # with fewer, starting one costs more than it saves
UNKNOWN = -1  # as a label
_P = 1  # its index in an instruction
_OPERATIONS = tuple(OPERATIONS.values())
_INDEX = {name: index for index, name in enumerate(OPERATIONS)}


class Instruction(NamedTuple):
    """A step with its magnitude turned into an amount. Unlike a step, it may go beyond the operation's limit."""

    operation: int
    p: float
    amount: float
    p_negative: float

    @classmethod
    def from_amount(cls, op: str, p: float, amount: float, sign: int | None = None) -> Self:
        p_negative = {None: 0.5, 1: 0.0, -1: 1.0}[sign] if OPERATIONS[op].signed else 0.0
        return cls(_INDEX[op], p, amount, p_negative)

    @classmethod
    def from_step(cls, step: Step) -> Self:
        limit = OPERATIONS[step.op].limit
        idle = limit > 0 and step.magnitude == 0
        return cls.from_amount(step.op, 0.0 if idle else step.p, step.magnitude * limit, step.sign)


class Program:
    """Applies to each image one row of instructions, picked at random.

    `draw` takes all random numbers from torch and the rest is deterministic, so the same draws give the same picture on
    every device, up to rounding.
    """

    def __init__(
        self, rows: Sequence[Sequence[Instruction]], fill: Fill = "grey", limits: Sequence[Limits] = ()
    ) -> None:
        """`limits` are by label. An image with no label, or with another, gets the lowest of each."""
        self.fill = fill
        # (labels + 1, operations): the largest amount, or a negative number for an operation that is kept away
        max_amounts = np.full((len(limits), len(_OPERATIONS)), np.inf)
        for label, of_class in enumerate(limits):
            for op, magnitude in of_class.items():
                max_amounts[label, _INDEX[op]] = magnitude * OPERATIONS[op].limit if magnitude else -1
        self._max_amounts = np.vstack([max_amounts, max_amounts.min(0, initial=np.inf)])
        self.depth = max(1, *map(len, rows))
        idle = Instruction(0, 0.0, 0.0, 0.0)
        table = [[*row, *[idle] * (self.depth - len(row))] for row in rows]
        self._table = np.array(table, np.float32)  # (rows, depth, 4)

    @classmethod
    def from_policy(cls, policy: Policy, classes: Sequence[str] | None = None) -> Self:
        """Build a policy's program. Labels index `classes`, by default the policy's."""
        rows = [policy.always + steps for steps in policy.sub_policies or [()]]
        common = policy.common_limits()
        names = policy.classes if classes is None else classes
        limits = [policy.classes.get(name, common) for name in names]
        return cls.from_steps(rows, policy.fill, limits if common else ())

    @classmethod
    def from_steps(cls, rows: Sequence[SubPolicy], fill: Fill, limits: Sequence[Limits] = ()) -> Self:
        return cls([[Instruction.from_step(step) for step in steps] for steps in rows], fill, limits)

    def scaled(self, strength: float, from_depth: int) -> Self:
        """Multiply the probabilities of the steps from that depth on."""
        scaled = copy.copy(self)
        scaled._table = self._table.copy()
        scaled._table[:, from_depth:, _P] *= strength
        return scaled

    def for_targets(self, has_objects: bool) -> Self:
        """Drop SamplePairing and, for boxes or key points, reflected borders: both show unlabelled objects."""
        changed = copy.copy(self)
        changed.fill = "grey" if has_objects else self.fill
        changed._max_amounts = self._max_amounts.copy()
        changed._max_amounts[:, _INDEX["SamplePairing"]] = -1
        return changed

    def fingerprint(self) -> str:
        """Hash the program by its operations' names, so that adding an operation changes no hash."""
        rows = [
            [(_OPERATIONS[int(index)].name, *numbers) if numbers[0] else None for index, *numbers in row]
            for row in self._table.tolist()
        ]
        limits = [
            (label, _OPERATIONS[index].name, float(self._max_amounts[label, index]))
            for label, index in np.argwhere(self._max_amounts < np.inf).tolist()
        ]
        return hashlib.sha256(f"{self.fill}{rows}{limits or ''}".encode()).hexdigest()[:8]

    def uses(self) -> list[Use]:
        steps = ((_OPERATIONS[int(index)], p, amount) for index, p, amount, _ in self._table.reshape(-1, 4).tolist())
        return uses_of((op.name, p / len(self._table), amount / (op.limit or 1)) for op, p, amount in steps)

    def load_kernels(self) -> None:
        """Compile or load now what would otherwise be at its first use."""
        images = np.zeros((1, 3, 2, 3), np.uint8)  # not square, so that Rotate90 warps
        from_pillow(to_pillow(images))
        self._groups(torch.zeros(1, self.depth, 5, dtype=torch.float32, device="cpu"), UNKNOWN, channels=3)
        for use in self.uses():
            OPERATIONS[use.op].on_arrays(images, np.zeros(1, SAMPLED_OP), images)

    def draw(self, count: int, generator: torch.Generator | None = None) -> Tensor:
        """Return (count, depth, 5) uniform draws: for the row (at depth 0), the probability, the sign, u and v."""
        return torch.rand(count, self.depth, 5, generator=generator, dtype=torch.float32, device="cpu")

    def on_batch(self, images: Tensor, uniforms: Tensor, labels: ArrayLike = UNKNOWN) -> Tensor:
        """Augment (n, C, H, W): uint8, or floats in [0, 1]. The result is of the same type."""
        if images.dtype == torch.uint8 and not images.is_cpu:
            return self.on_batch(images / 255, uniforms, labels).mul_(255).round_().byte()
        if not images.numel():  # compiled code checks no bounds
            return images.clone()
        images = images.contiguous()
        groups = self._groups(uniforms, labels, images.shape[1])
        if images.dtype == torch.uint8:
            return torch.from_numpy(_on_threads(groups, images.numpy()))
        is_plain = images.is_cpu and images.dtype == torch.float32 and not images.requires_grad
        # NumPy asks for huge pages, which makes a large copy several times faster.
        arrays = (images.numpy().copy(), images.numpy()) if is_plain else None
        result = torch.from_numpy(arrays[0]) if arrays else images.clone()
        for operation, sampled in groups:
            if arrays and not operation.needs_8_bits:
                operation.on_arrays(arrays[0], sampled, arrays[1])
            else:
                self._with_torch(operation, result, sampled, images)
        return result

    def on_image(self, image: Image, uniforms: Tensor, label: int = UNKNOWN) -> Image:
        """Augment one L or RGB image, given the draws for one."""
        groups = self._groups(uniforms, label, channels=len(image.mode))
        if not (groups and image.width and image.height):
            return image
        batch = from_pillow(image)
        for operation, sampled in groups:
            operation.on_arrays(batch, sampled, batch)
        result = to_pillow(batch)
        result.info = image.info.copy()
        return result

    def geometries(self, uniforms: Tensor, height: int, width: int) -> list[Geometry]:
        """Where each draw moves the pixels of an image that has no label."""
        steps = np.empty((len(uniforms), self.depth, 6))
        counts = np.zeros(len(uniforms), int)
        for operation, sampled in self._groups(uniforms, UNKNOWN, channels=1):
            if operation.geometry:
                rows = sampled["image"]
                affines = np.empty((6, len(sampled)))
                for index, values in enumerate(operation.geometry(sampled, width, height)):
                    affines[index] = values
                steps[rows, counts[rows]] = affines.T
                counts[rows] += 1
        return [Geometry(each[:count], width, height, self.fill) for each, count in zip(steps, counts, strict=True)]

    def _groups(self, uniforms: Tensor, labels: ArrayLike, channels: int) -> Groups:
        """Sample the operations, and group them into kernel calls in the order in which they apply."""
        numbers = uniforms.numpy()
        sampled = np.empty(len(numbers) * self.depth, SAMPLED_OP)
        each = np.full(len(numbers), labels, np.int64)
        ends = sample_operations(self._table, self._max_amounts, numbers, each, self.fill == "grey", sampled)
        operations = sampled["operation"]
        groups = [(_OPERATIONS[operations[start]], sampled[start:end]) for start, end in pairwise(ends)]
        return groups if channels > 1 else [group for group in groups if not group[0].needs_colour]

    def _with_torch(self, operation: Operation, images: Tensor, sampled: SampledOps, originals: Tensor) -> None:
        rows, amount, u, v, partners = (
            torch.from_numpy(sampled[field].copy()) for field in ("image", "amount", "u", "v", "partner")
        )
        params = OpParameters(amount.float(), u, v, self.fill, partial(_pick, originals, partners))
        rows = send(rows, images.device)
        images[rows] = operation.on_tensors(images.index_select(0, rows), params)


def _on_threads(groups: Groups, originals: Batch) -> Batch:
    """Augment a copy of a uint8 batch. A large one is shared among torch's threads, since the kernels free the GIL."""
    images = np.empty_like(originals)
    threads = max(min(torch.get_num_threads(), images.size // _VALUES_FOR_A_THREAD, len(images)), 1)

    def augment_share(thread: int) -> None:
        images[thread::threads] = originals[thread::threads]
        for operation, sampled in groups:
            own = sampled[sampled["image"] % threads == thread] if threads > 1 else sampled
            operation.on_arrays(images, own, originals)

    if threads == 1:
        augment_share(0)
    else:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(augment_share, range(threads)))
    return images


def _pick(images: Tensor, rows: Tensor) -> Tensor:
    return images[send(rows, images.device)]
