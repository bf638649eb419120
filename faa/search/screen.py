"""The screen: from what single operations do to the fold models, to what each class may be given."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import pandas as pd

from faa.augment.crop_names import Crop
from faa.augment.policy import SYMMETRIES, Limits
from faa.search.evidence import Evidence
from faa.search.folds import SearchContext
from faa.search.probes import MILD, TONES, screened_operations
from faa.search.sight import Sight
from faa.storage import REDO, read_stored

FILE = "screen.json"
_BLIND_CEILINGS = {"Contrast": 0.2, "Brightness": 0.2, "Gamma": 0.2}
_MOST_CROP_DAMAGE = 0.2


@dataclass(frozen=True, kw_only=True)
class Screen:
    accuracy: float  # the fold models', balanced, on clean D_A
    too_weak: bool
    image_size: int
    confused: list[str]  # classes that the models can't tell from some other
    confuses_many: bool = False  # then all classes are treated as those are
    always: list[str]  # flips and turns that at least one class is indifferent to
    ruled_out: dict[str, str]  # the other flips and turns, each with the reason
    crop: Crop
    ceilings: dict[str, float]  # the largest magnitude of each operation that stays in the space
    dropped: list[str] = field(default_factory=list)
    limits: dict[str, Limits] = field(default_factory=dict)  # of every class, where they are below the ceilings
    unchecked: list[str] = field(default_factory=list)  # classes that can't speak for themselves

    @classmethod
    def blind(cls, sight: Sight, context: SearchContext) -> Self:
        """For fold models that are too weak to judge by."""
        settings = context.settings
        doubted = [op for op in SYMMETRIES if op not in (*settings.always, *settings.exclude)]
        return cls(
            accuracy=sight.accuracy,
            too_weak=True,
            image_size=context.plan.architecture.image_size,
            confused=[],
            always=[op for op in SYMMETRIES if op in settings.always],
            ruled_out=dict.fromkeys(doubted, "the fold models are too weak to tell"),
            crop="shrink",
            ceilings={op: ceiling for op, ceiling in _BLIND_CEILINGS.items() if op not in settings.exclude},
        )

    @classmethod
    def of(cls, measurements: pd.DataFrame, sight: Sight, classes: Sequence[str], context: SearchContext) -> Self:
        """`measurements` are the rows of `probes.screen_fold` from all folds."""
        evidence = Evidence(measurements, context.images.counts(len(classes)), sight.confused)
        takers = evidence.symmetric_classes(context.settings)
        limits: list[Limits] = [{} for _ in classes]
        for op, labels in takers.items():
            for label in set(range(len(classes))) - labels if labels else ():
                limits[label][op] = 0

        # What the models can't see, they can't protect.
        tried = screened_operations(context)
        ceilings = {}
        for op in (op for op in tried if op in TONES or not sight.confuses_many):
            ceiling, by_class = evidence.ceilings(op, stays_near=context.target is None)
            if ceiling is None:
                continue
            ceilings[op] = min(ceiling, MILD) if sight.confuses_many else ceiling
            if op not in TONES:
                by_class |= dict.fromkeys(sight.confused, 0.0)
            elif ceilings[op] > MILD:
                by_class |= {label: min(by_class.get(label, MILD), MILD) for label in sight.confused}
            for label, limit in by_class.items():
                limits[label][op] = limit

        return cls(
            accuracy=sight.accuracy,
            too_weak=False,
            image_size=context.plan.architecture.image_size,
            confused=[classes[label] for label in sight.confused],
            confuses_many=sight.confuses_many,
            always=[op for op, labels in takers.items() if labels],
            ruled_out={op: evidence.objection_to(op) for op, labels in takers.items() if not labels},
            crop=_crop(evidence, may_cut=not (context.enlarged or sight.confuses_many)),
            ceilings=ceilings,
            dropped=[op for op in tried if op not in ceilings],
            limits=dict(zip(classes, limits, strict=True)) if any(limits) else {},
            unchecked=[name for label, name in enumerate(classes) if label not in evidence.checked],
        )

    @classmethod
    def read(cls, folder: Path) -> Self:
        return read_stored(folder / FILE, cls, REDO)


def _crop(evidence: Evidence, may_cut: bool) -> Crop:
    may_shrink = not evidence.destroyed("shrink", 0)
    if not may_cut or evidence.destroyed("crop", 0):
        return "shrink" if may_shrink else "none"
    # Where objects always lie in one place, a model gains little from learning all the others.
    return "crop" if may_shrink and evidence.damage("crop") <= _MOST_CROP_DAMAGE else "short-crop"
