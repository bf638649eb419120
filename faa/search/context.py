"""What all units of work in one search share."""

from dataclasses import dataclass

import torch

from faa.data.images import Images
from faa.search.settings import AlgorithmSettings
from faa.training.plan import Plan


@dataclass(frozen=True)
class SearchContext:
    images: Images
    plan: Plan
    settings: AlgorithmSettings
    device: torch.device

    @property
    def slice(self) -> int | None:
        """The most images that a trial augments. A head can't be judged on classes that it has never met."""
        return self.settings.slice and max(self.settings.slice, 2 * self.plan.architecture.classes)

    @property
    def is_pretrained(self) -> bool:
        """Then every fold has the same network, and none is trained."""
        return self.plan.architecture.pretrained
