"""What the probes show of each class.

The plain models' *damage*, the share of their confidence in the true class that an operation takes away, says how far
it leads from the data. The adapted models' errors say whether it destroys a label.
"""

from collections.abc import Sequence

import pandas as pd
from scipy import stats

from faa.augment.policy import SYMMETRIES
from faa.data.images import Indices
from faa.search.settings import AlgorithmSettings

# The most damage allowed: on average, beyond doubt; and in any one direction, or beyond doubt to any one class.
SYMMETRY_LIMITS = (0.15, 0.3)
STRENGTH_LIMITS = (0.35, 0.75)
# An operation destroys a label if the class's error rate surely ends above this multiple, plus this margin.
ERROR_FACTOR = 2
ERROR_MARGIN = 0.1
ERROR_MARGIN_FOR_A_NEW_SITE = 0.35  # a brief adaptation covers only a part of so wide a range
SMALLEST_SHARE = 0.3  # of the images, for their classes to get a flip or turn that the others don't
FEWEST_IMAGES = 4  # held out, for a class to be checked


class Evidence:
    """For each probe and class, the means over its images, and 97.5% bounds on them."""

    def __init__(self, measurements: pd.DataFrame, counts: Indices, confused: Sequence[int]) -> None:
        """`counts` are the classes' training images."""
        self._shares = counts / counts.sum()
        self._everyone = set(range(len(counts)))
        self._chance = 1 / len(counts)
        # Folds overlap, but an image and its near copies are one piece of evidence however often they are held out.
        images = measurements.groupby(["op", "magnitude", "way", "label", "image"]).mean()
        images["lost"] = images.before - images.after
        images["excess"] = images.wrong_after - ERROR_FACTOR * images.wrong_before
        moves = (images.lost.abs() > 1e-4).groupby(["op", "magnitude"]).any()
        self._acts = set(moves.index[moves])  # not so for Color on grey images, say

        by_way = ["op", "magnitude", "way", "label"]
        self._damage = _bounds(images.lost, by_way).assign(before=images.before.groupby(by_way).mean())
        either_way = images.excess.groupby(["op", "magnitude", "label", "image"]).mean()
        self._excess = _bounds(either_way, ["op", "magnitude", "label"])

        clean = self._damage.loc["FlipX", 0, 0]
        known = clean[(clean["size"] >= FEWEST_IMAGES) & (clean.before > self._chance)]
        self.checked: set[int] = set(known.index) - set(confused)

    def _ways(self, op: str, magnitude: float, labels: set[int]) -> pd.DataFrame:
        """The damage of each way, and its bounds. More colour may please a model as much as less harms it."""
        probe = self._of(op, magnitude, labels)
        mean = probe["mean"].groupby("way").mean()
        error = (probe["sem"] ** 2).groupby("way").sum() ** 0.5 / max(len(labels), 1)
        at_stake = max(probe.before.mean() - self._chance, 1e-6)
        return pd.DataFrame({"mean": mean, "low": mean - 1.96 * error, "high": mean + 1.96 * error}) / at_stake

    def _of(self, op: str, magnitude: float, labels: set[int]) -> pd.DataFrame:
        probe = self._damage.loc[op, magnitude]
        return probe[probe.index.isin(labels, level="label")]

    def _is_within(
        self, op: str, magnitude: float, labels: set[int], limits: tuple[float, float], bound: str = "low"
    ) -> bool:
        ways = self._ways(op, magnitude, labels)
        return ways[bound].mean() <= limits[0] and ways["mean"].max() <= limits[1]

    def _losing(self, op: str, magnitude: float, bound: str, share: float) -> set[int]:
        """The classes that lose over `share` of their confidence in some way, going by a column of the table."""
        probe = self._of(op, magnitude, self.checked)
        return set(probe.index[probe[bound] > share * probe.before].get_level_values("label"))

    def destroyed(self, op: str, magnitude: float, margin: float = ERROR_MARGIN) -> set[int]:
        probe = self._excess.loc[op, magnitude]
        return set(probe.index[probe.low > margin])

    def symmetric_classes(self, settings: AlgorithmSettings) -> dict[str, set[int]]:
        """For each flip and turn that isn't excluded, the classes that get it."""
        takers = {
            op: self._everyone if op in settings.always else self._if_common(self._indifferent_to(op))
            for op in SYMMETRIES
        }
        if "Rotate90" not in settings.always:  # a half turn makes one flip into the other
            takers["Rotate90"] = self._if_common(takers["Rotate90"] - (takers["FlipX"] ^ takers["FlipY"]))
        return {op: labels for op, labels in takers.items() if op not in settings.exclude}

    def _if_common(self, labels: set[int]) -> set[int]:
        """Where most images have a right way up, a flip would give the few classes that get it away."""
        return labels if self._shares[list(labels)].sum() >= SMALLEST_SHARE else set()

    def _indifferent_to(self, op: str) -> set[int]:
        """All that aren't harmed, if together they are indifferent. Otherwise each needs proof of its own.

        Once one class is harmed, the others lose the benefit of the doubt: they may only be too small to show it.
        """
        usual, most = SYMMETRY_LIMITS
        unharmed = self.checked - self._losing(op, 0, "low", most) - self._losing(op, 0, "mean", 2 * most)
        if self._is_within(op, 0, unharmed, SYMMETRY_LIMITS, "low" if unharmed == self.checked else "high"):
            return unharmed
        return unharmed - self._losing(op, 0, "high", usual)

    def objection_to(self, op: str) -> str:
        if not self.checked:
            return "no class can be checked"
        if self._if_common(self._indifferent_to(op)):
            return "a half turn would make the allowed flip into the other"
        damage = self.damage(op)
        if damage < SYMMETRY_LIMITS[0]:
            return "the classes that bear it have too few of the images"
        return f"it costs the models {min(damage, 1):.0%} of their confidence"

    def damage(self, op: str) -> float:
        """Of a flip, a turn or a crop."""
        return self._ways(op, 0, self.checked)["mean"].mean()

    def ceilings(self, op: str, stays_near: bool) -> tuple[float | None, dict[int, float]]:
        """The largest magnitude for any class, or None, and the lower ones of some classes.

        A class that can't be checked gets what is safe for all others.
        """
        ceiling = None
        limits: dict[int, float] = {}
        for magnitude in self._damage.loc[op].index.unique("magnitude"):
            harmed = self.destroyed(op, magnitude, ERROR_MARGIN if stays_near else ERROR_MARGIN_FOR_A_NEW_SITE)
            if stays_near:
                harmed |= self._losing(op, magnitude, "low", STRENGTH_LIMITS[1])
            too_far = stays_near and not self._is_within(op, magnitude, self.checked, STRENGTH_LIMITS)
            if too_far or self.checked <= harmed | set(limits):
                break
            if harmed:
                harmed |= self._everyone - self.checked
            limits = dict.fromkeys(harmed, ceiling or 0.0) | limits
            if (op, magnitude) in self._acts:
                ceiling = float(magnitude)
        return ceiling, limits


def _bounds(values: pd.Series, keys: list[str]) -> pd.DataFrame:
    table = values.groupby(keys).agg(["mean", "sem", "size"])
    margin = stats.t.ppf(0.975, table["size"] - 1) * table["sem"]
    return table.assign(low=table["mean"] - margin, high=table["mean"] + margin)
