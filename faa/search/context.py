"""What all units of work in one search share."""

from dataclasses import dataclass

import torch

from faa.augment.kernels.parameters import Fill
from faa.data.images import Images
from faa.data.targets import Boxes
from faa.search.features import Depth
from faa.search.settings import AlgorithmSettings
from faa.training.plan import Plan

_MOST_HELD_OUT = 800


@dataclass(frozen=True)
class SearchContext:
    images: Images
    plan: Plan
    settings: AlgorithmSettings
    device: torch.device
    depth: Depth = "middle"  # of the features

    @property
    def slice(self) -> int | None:
        """The most images that a trial augments. A head can't be judged on classes that it has never met."""
        fewest = 0 if self.is_dense else 2 * self.plan.architecture.classes
        return self.settings.slice and max(self.settings.slice, fewest)

    @property
    def held_out(self) -> int:
        """The most images of D_A that a head is scored on."""
        if not (self.is_pretrained and self.slice):
            return _MOST_HELD_OUT
        return min((4 if self.is_dense else 8) * self.slice, _MOST_HELD_OUT)

    @property
    def is_dense(self) -> bool:
        return bool(self.images.targets and self.images.targets.is_dense)

    @property
    def fill(self) -> Fill:
        """The border fill. It is grey for boxes, since a reflected border would show objects that have none."""
        return "grey" if isinstance(self.images.targets, Boxes) else self.settings.method.fill

    @property
    def is_pretrained(self) -> bool:
        """Whether every fold has the same frozen network, and none is trained."""
        return self.plan.architecture.pretrained
