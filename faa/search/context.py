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
    def is_pretrained(self) -> bool:
        """Then every fold has the same network, and none is trained."""
        return self.plan.architecture.pretrained
