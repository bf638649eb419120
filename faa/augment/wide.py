"""Random camera and stain variation: the `wide` baseline, and the spread around a match to a target domain."""

from collections.abc import Mapping, Sequence

import numpy as np

from faa.augment.policy import Step, SubPolicy

# The largest magnitudes
WIDE = {
    "Scale": 0.85,
    "Hue": 1.0,
    "Color": 1.0,
    "Warmth": 0.6,
    "Tint": 0.6,
    "Stain": 1.0,
    "Contrast": 0.6,
    "Gamma": 0.7,
    "Brightness": 0.5,
    "Blur": 0.6,
    "Noise": 0.4,
}


def widened(
    centres: Sequence[SubPolicy], max_magnitudes: Mapping[str, float], rng: np.random.Generator
) -> tuple[SubPolicy, ...]:
    """Follow each of `centres` with every operation, half of the time."""

    def spread() -> SubPolicy:
        return tuple(
            Step(op=op, p=0.5, magnitude=round(largest * rng.random(), 3)) for op, largest in max_magnitudes.items()
        )

    return tuple(steps + spread() for steps in centres)
