"""The free alternatives to a searched policy, and the rule that turns a `--policy` value into an augmentation."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from faa.augment.crop_names import Crop
from faa.augment.files import find_policy, load_policy
from faa.augment.operation_names import PAPER_OPERATIONS
from faa.augment.policy import SYMMETRIES, Policy, Step, SubPolicy
from faa.augment.program import Instruction, Program
from faa.augment.settings import PolicyLike
from faa.augment.views import View, views_of
from faa.augment.wide import WIDE, widened
from faa.errors import InputError

BASELINES = ("none", "crop", "crop-flip", "trivial", "random", "wide")


@dataclass(frozen=True)
class Augmentation:
    name: str
    program: Program
    crop: Crop = "crop"  # which leaves the kind to the recipe
    policy: Policy | None = None  # None for a baseline
    file: Path | None = None
    views: tuple[View, ...] = ("Original",)  # that a model trained with it takes for one picture

    def for_classes(self, classes: Sequence[str]) -> Self:
        """Map the policy's per-class limits onto a data set's labels."""
        return replace(self, program=Program.from_policy(self.policy, classes)) if self.policy else self

    def fingerprint(self) -> str:
        """Hash all that it does to a training's images."""
        crop = "" if self.crop == "crop" else f"-{self.crop}"
        strength = self.policy and (self.policy.strength or self.policy.full_strength_epochs)
        return f"{self.program.fingerprint()}{crop}{f'-{strength}' if strength else ''}"

    def at_strength(self, strength: float) -> Self:
        """Multiply the probabilities in a policy's sub-policies. Its flips stay as they are, and so does a baseline."""
        return replace(self, program=self.program.scaled(strength, len(self.policy.always))) if self.policy else self


def resolve(source: PolicyLike, seed: int = 0, exclude: Collection[str] = ()) -> Augmentation:
    """Load a policy or build a baseline, less the operations in `exclude`. `seed` draws `random` and `wide`."""
    if isinstance(source, Policy):
        return _of_policy("policy", source.without(exclude))
    if isinstance(source, str) and source in BASELINES:
        return _baseline(source, seed, exclude)
    file = find_policy(source)
    return _of_policy(file.stem, load_policy(file).without(exclude), file)


def _of_policy(name: str, policy: Policy, file: Path | None = None) -> Augmentation:
    limits = policy.common_limits()
    for_all = tuple(step for step in policy.always if limits.get(step.op) != 0)
    return Augmentation(name, Program.from_policy(policy), policy.crop, policy, file, _views(for_all))


def _views(always: SubPolicy) -> tuple[View, ...]:
    """Return the test-time augmentations: the flips and turns that training applies with p ≥ 0.5."""
    return views_of([step.op for step in always if step.p >= 0.5])


def reference_augmentation(exclude: Collection[str]) -> Augmentation:
    """Return statsu1990/yoto_class_balanced_loss's: half of the images are flipped about either axis, or both."""
    flips = [["FlipX"], ["FlipY"], ["FlipX", "FlipY"], [], [], []]
    rows = [[Instruction.from_amount(op, 1, 0) for op in row if op not in exclude] for row in flips]
    if warps := {"TranslateX", "TranslateY", "Zoom", "Rotate"} & set(exclude):
        raise InputError(f"The reference augmentation can't go without {', '.join(sorted(warps))}. Pass a --policy.")
    return Augmentation("reference", Program(rows), "shift-scale-rotate")


def _baseline(name: str, seed: int, exclude: Collection[str]) -> Augmentation:
    flips = name not in ("none", "crop") and "FlipX" not in exclude
    always = (SYMMETRIES["FlipX"],) if flips else ()
    if name == "trivial":
        program = Program([[*map(Instruction.from_step, always), *row] for row in _trivial_augment_wide(exclude)])
    elif name == "wide":
        sub_policies = widened([()] * 200, WIDE, np.random.default_rng(seed)) + ((),) * 100
        program = Program.from_policy(Policy(fill="reflect", always=always, sub_policies=sub_policies).without(exclude))
    else:
        sub_policies = _random_sub_policies(seed) if name == "random" else ()
        program = Program.from_policy(Policy(always=always, sub_policies=sub_policies).without(exclude))
    return Augmentation(name, program, "none" if name == "none" else "crop", views=_views(always))


def _trivial_augment_wide(exclude: Collection[str], bins: int = 31) -> list[list[Instruction]]:
    """One of 13 operations or none, at one of 31 strengths (Müller and Hutter, 2021), with torchvision's ranges."""
    strengths = np.linspace(0, 1, bins)
    amounts = {
        **dict.fromkeys(("ShearX", "ShearY", "Brightness", "Color", "Contrast", "Sharpness"), 0.99 * strengths),
        **dict.fromkeys(("TranslateX", "TranslateY"), strengths),  # its 32 pixels are the whole side of a CIFAR image
        **dict.fromkeys(("AutoContrast", "Equalize"), 0 * strengths),
        "Rotate": 135 * strengths,
        "Posterize": np.round(6 * strengths),
        "Solarize": 256 * strengths,
    }
    rows = [[Instruction.from_amount(op, 1, amount)] for op in amounts if op not in exclude for amount in amounts[op]]
    return rows + [[]] * bins


def _random_sub_policies(seed: int, count: int = 500) -> tuple[SubPolicy, ...]:
    """As many sub-policies as the paper's search keeps, drawn uniformly from its space."""
    rng = np.random.default_rng(seed)

    def step() -> Step:
        return Step.from_level(str(rng.choice(PAPER_OPERATIONS)), rng.random(), rng.random())

    return tuple((step(), step()) for _ in range(count))
