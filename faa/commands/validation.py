"""Which images a training validates on, and what its threshold can promise."""

from typing import NamedTuple

import numpy as np

from faa.commands.settings import TrainSettings
from faa.data.duplicates.clusters import in_clusters
from faa.data.findings import listed
from faa.data.images import Images
from faa.data.loading import Data
from faa.errors import InputError
from faa.evaluation.calibration import clusters_needed
from faa.evaluation.validation import set_aside


class Parts(NamedTuple):
    train: Images
    validation: Images | None
    threshold_note: str | None = None


def parts_of(data: Data, settings: TrainSettings) -> Parts:
    normal = settings.normal
    if normal is not None and normal not in data.classes:
        raise InputError(f"--normal {normal}: {data.name} has no such class. It has {listed(data.classes, 20)}.")
    train, held = (data.train, data.validation) if data.validation else set_aside(data.train, settings.share_held_out)
    if normal is None:
        return Parts(train, held)

    others = held and in_clusters(held)[held.labels != data.classes.index(normal)]
    remedy = "Add such images to the validation split" if data.validation else "Raise --hold-out, or add images"
    if not others:
        raise InputError(f"--normal needs validation images of other classes than {normal}. {remedy}.")
    count = len(np.unique(np.asarray(others.clusters)))
    found = f"{len(others):,} validation image(s)" + (f" in {count:,} group(s)" if count < len(others) else "")
    needed = clusters_needed(settings.catch)
    if count >= needed:
        note = f"The threshold for {normal} is set to catch {settings.catch:.1%} of the others, on {found}."
    else:
        note = (
            f"Only {found} are of other classes than {normal}. The threshold catches them all, and can promise "
            f"{count / (count + 1):.0%} of new ones. {remedy}: --catch {settings.catch:g} takes {needed} "
            "independent ones."
        )
    return Parts(train, held, note)
