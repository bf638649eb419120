"""Random streams that depend on nothing but their keys, such as a seed, a fold and an epoch."""

import numpy as np
import torch


def seed_of(*keys: int) -> int:
    return int(np.random.SeedSequence(keys).generate_state(1)[0])


def generator(*keys: int) -> torch.Generator:
    return torch.Generator().manual_seed(seed_of(*keys))
