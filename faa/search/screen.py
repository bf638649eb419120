"""The screen: from what single operations do to the fold models, to the space that TPE searches.

Its measure is *damage*: the share of a model's confidence in the true class that an operation takes away.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pandas as pd
from scipy import stats

from faa.augment.operations import OPERATIONS
from faa.augment.policy import SYMMETRIES
from faa.storage import REDO, read_stored

# The most damage allowed on average, and in any one direction or, beyond doubt, to any one class.
SYMMETRY_LIMITS = (0.15, 0.3)
STRENGTH_LIMITS = (0.35, 0.75)
BLIND_CEILING = 0.2  # for fold models that are too weak to tell
FILE = "screen.json"


@dataclass(frozen=True)
class Screen:
    accuracy: float  # the fold models', balanced, on clean D_A
    too_weak: bool
    always: list[str]  # flips and turns that the data is indifferent to
    ruled_out: dict[str, str]  # the other flips and turns, each with the reason
    ceilings: dict[str, float]  # the largest magnitude of each operation that stays in the space
    dropped: list[str]
    unchecked: list[str]  # classes with too few images to speak for themselves

    @classmethod
    def of(cls, measurements: pd.DataFrame, classes: Sequence[str], exclude: Collection[str]) -> Self:
        """`measurements` are the rows of `probes.screen_fold` from all folds."""
        by_class = _by_class(measurements)
        clean = measurements[measurements.op == "FlipX"].groupby("label")
        accuracy = float(clean.right.mean().mean())
        chance = 1 / len(classes)
        # Near chance a model finds everything harmless. Ask for the geometric middle between chance and perfection.
        too_weak = accuracy < chance**0.5

        def objection(probe: pd.DataFrame, limits: tuple[float, float]) -> str | None:
            ways = probe.groupby("way").lost.mean() / max(probe.before.mean() - chance, 1e-6)
            # More colour may please a model by as much as less colour harms it, so each direction also counts alone.
            for damage, limit in zip((ways.mean(), ways.max()), limits, strict=True):
                if damage > limit:
                    return f"it costs the models {min(damage, 1):.0%} of their confidence"
            if (probe.surely_lost > limits[1] * probe.before).any():
                return f"it changes what the class {classes[probe.label[probe.surely_lost.idxmax()]]} looks like"
            return None

        reasons = {
            op: "the fold models are too weak to tell"
            if too_weak
            else objection(by_class[by_class.op == op], SYMMETRY_LIMITS)
            for op in SYMMETRIES
        }
        if not reasons["Rotate90"] and bool(reasons["FlipX"]) != bool(reasons["FlipY"]):
            reasons["Rotate90"] = "a half turn would make the allowed flip into the other"

        ceilings = {}
        tried = [op for op in OPERATIONS if op not in SYMMETRIES and (by_class.op == op).any()]
        for op in tried:
            for magnitude, probe in by_class[by_class.op == op].groupby("magnitude"):
                is_mild = 0 < magnitude <= BLIND_CEILING
                allowed = is_mild if too_weak else not objection(probe, STRENGTH_LIMITS)
                if not allowed:
                    break
                if (probe.moved > 0).any():  # not so for Color on grey images, say
                    ceilings[op] = float(magnitude)

        images = clean.image.nunique()
        return cls(
            accuracy=accuracy,
            too_weak=too_weak,
            always=[op for op, reason in reasons.items() if not reason and op not in exclude],
            ruled_out={op: reason for op, reason in reasons.items() if reason and op not in exclude},
            ceilings=ceilings,
            dropped=[op for op in tried if op not in ceilings],
            unchecked=[name for label, name in enumerate(classes) if images.get(label, 0) < 4],
        )

    @classmethod
    def read(cls, folder: Path) -> Self:
        return read_stored(folder / FILE, cls, REDO)

    def in_words(self) -> list[str]:
        limited = [f"{op} {ceiling:.0%}" for op, ceiling in self.ceilings.items() if 0 < ceiling < 1]
        unchecked = self.unchecked if self.always else []
        lists = {
            "Always on, since your images mean the same after them": self.always,
            **{f"No {op}": [reason] for op, reason in self.ruled_out.items()},
            "Safe at any strength": [op for op, ceiling in self.ceilings.items() if ceiling in (0, 1)],
            f"{'Allowed' if self.too_weak else 'Safe'} up to a share of their full strength": limited,
            "Dropped" if self.too_weak else "Dropped as harmful or idle": self.dropped,
            "Too few images to check (if a flip changes their meaning, pass --exclude)": unchecked,
        }
        weak = " That is too weak to judge by, so only mild changes are allowed. More --epochs or images would help."
        return [
            f"The fold models get {self.accuracy:.0%} of held-out images right.{weak if self.too_weak else ''}",
            *(f"  {heading}: {', '.join(items)}." for heading, items in lists.items() if items),
        ]


def _by_class(measurements: pd.DataFrame) -> pd.DataFrame:
    """For each probe and class, the mean confidence `before`, the mean `lost`, and a 97.5% lower bound on that."""
    keys = ["op", "magnitude", "way", "label"]
    # Folds overlap, and an image that several of them hold out is still one piece of evidence.
    images = measurements.groupby([*keys, "image"])[["before", "after"]].mean()
    images["lost"] = images.before - images.after
    images["moved"] = images.lost.abs() > 1e-4
    table = images.groupby(keys).agg(
        before=("before", "mean"),
        lost=("lost", "mean"),
        moved=("moved", "sum"),
        error=("lost", "sem"),
        n=("lost", "size"),
    )
    table["surely_lost"] = table.lost - stats.t.ppf(0.975, table.n - 1) * table.error
    return table.reset_index()
