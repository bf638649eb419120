"""Where the groups are sites: how accuracy holds on one that a model has never seen."""

from dataclasses import dataclass, replace

import numpy as np

from faa.data.images import Images, Indices
from faa.data.splits import hold_out
from faa.parallel.units import Report
from faa.search.folds import Fold, SearchContext, confusion_on, fit_fold

FILE = "sites.json"
_MOST_SITES = 8
_FEWEST_IMAGES = 30


@dataclass(frozen=True)
class LeftOutSite:
    name: str
    # Balanced, over the classes that both sides have:
    accuracy: float | None
    elsewhere: float | None  # on held-out images of the other sites


def sites_of(images: Images) -> list[str]:
    """Groups are sites if they are few and large, and each has several classes. Patients or videos are not."""
    if images.groups is None:
        return []
    members = {name: images.labels[images.groups == name] for name in sorted(set(images.groups))[: _MOST_SITES + 1]}
    are_large = all(name and len(labels) >= _FEWEST_IMAGES and len(set(labels)) > 1 for name, labels in members.items())
    return list(members) if are_large and 2 <= len(members) <= _MOST_SITES else []


def pooled(images: Images) -> Images:
    """Without their sites, so that a split has all of them on both sides. Near copies still stay together."""
    return replace(images, groups=None, families=images.copies)


def fold_without(images: Images, site: str, seed: int) -> Fold:
    others = np.flatnonzero(images.groups != site)
    d_m, d_a = hold_out(pooled(images[others]), 0.2, np.random.default_rng(seed).random(len(others)))
    return Fold(0, others[d_m], others[d_a])


def leave_out(context: SearchContext, job: tuple[str, Fold], report: Report) -> LeftOutSite:
    site, fold = job
    model = fit_fold(context, fold, report)
    there = confusion_on(context, replace(fold, d_a=np.flatnonzero(context.images.groups == site)), model)
    elsewhere = confusion_on(context, fold, model)
    shared = there.any(1) & elsewhere.any(1)

    def accuracy(confusion: Indices) -> float | None:
        return float((confusion.diagonal()[shared] / confusion.sum(1)[shared]).mean()) if shared.any() else None

    return LeftOutSite(site, accuracy(there), accuracy(elsewhere))
