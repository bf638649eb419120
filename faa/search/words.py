"""What a search found, in words."""

from collections.abc import Sequence

from faa.augment.crop_names import Crop
from faa.augment.operations import OPERATIONS
from faa.augment.policy import SYMMETRIES, Policy, Step
from faa.data.findings import listed
from faa.search.screen import Screen
from faa.search.sites import LeftOutSite

_CROPS: dict[Crop, str] = {
    "short-crop": "a small one, since your images are framed alike",
    "shrink": "shrinking, which loses nothing at the edge",
    "none": "none, since shifting and shrinking make the models err",
}
# What the target looks like, for a positive and a negative sign
_LOOKS = {
    "Sharpness": ("sharper", "softer"),
    "Blur": ("blurrier", ""),
    "Noise": ("grainier or busier", ""),
    "Hue": ("turned in hue, from red towards yellow", "turned in hue, from red towards magenta"),
    "Color": ("more saturated", "less saturated"),
    "Warmth": ("warmer (more red, less blue)", "cooler (more blue, less red)"),
    "Tint": ("more magenta", "greener"),
    "Contrast": ("higher in contrast", "lower in contrast"),
    "Gamma": ("lighter in the mid-tones", "darker in the mid-tones"),
    "Brightness": ("brighter", "darker"),
}
_NOTICEABLE = 0.2  # as a magnitude


def screen_in_words(screen: Screen, pretrained: bool) -> list[str]:
    def limited_in(op: str) -> list[str]:
        return [name for name, limits in screen.limits.items() if op in limits]

    ceilings = screen.ceilings
    lists = {
        "Always on, since your images mean the same after them": [op for op in screen.always if not limited_in(op)],
        **{f"{op} for all but": [listed(limited_in(op))] for op in screen.always if limited_in(op)},
        **{f"No {op}": [reason] for op, reason in screen.ruled_out.items()},
        "The training crop": [_CROPS[screen.crop]] if screen.crop in _CROPS else [],
        "Safe at any strength": [op for op, most in ceilings.items() if most in (0, 1) and not limited_in(op)],
        f"{'Allowed' if screen.too_weak else 'Safe'} up to a share of their full strength": [
            f"{op} {most:.0%}" for op, most in ceilings.items() if 0 < most < 1 and not limited_in(op)
        ],
        "Milder for some classes": [f"{op} ({listed(limited_in(op), 2)})" for op in ceilings if limited_in(op)],
        "Dropped as harmful or idle": screen.dropped,
    }
    if screen.unchecked and any(map(limited_in, SYMMETRIES)):
        lists["Too few or too hard to check, so not flipped unless you pass --always"] = [listed(screen.unchecked)]

    opening = f"At {screen.image_size} px, the fold models get {screen.accuracy:.0%} of held-out images right."
    remedy = "More images would help" if pretrained else "--pretrained, more --epochs or more images would help"
    if screen.too_weak:
        opening += (
            f" That is too weak to judge by, so nothing that could paint or remove a feature is allowed. {remedy}"
        )
        opening += ", and --always lets you vouch for a flip."
    elif screen.confused:
        opening += f" They can't tell {listed(screen.confused)} apart, so only colours and tones may change. {remedy}."
    return [opening, *(f"  {heading}: {', '.join(items)}." for heading, items in lists.items() if items)]


def differences_in_words(policy: Policy) -> str:
    """How the target's images differ from the training images, going by the steps that match them."""
    matches = [steps for steps in policy.sub_policies if steps]
    matched = [step for steps in matches for step in steps if step.p > 0.5]  # the others only spread a match out

    def mean_level(op: str) -> float:
        return sum(_level(step) for step in matched if step.op == op) / max(len(matches), 1)

    levels = {op: level for op in ("Scale", *_LOOKS) if abs(level := mean_level(op)) >= _NOTICEABLE}
    looks = [_look(op, level) for op, level in sorted(levels.items(), key=lambda item: -abs(item[1]))]
    if not looks:
        return "The target's images look much like the training images."
    return f"Beside the training images, the target's look: {'; '.join(looks)}."


def _level(step: Step) -> float:
    return step.magnitude * (step.sign or 1)


def _look(op: str, level: float) -> str:
    if op != "Scale":
        return _LOOKS[op][level < 0]
    times = 1.5 ** (abs(level) * OPERATIONS[op].limit)
    return f"{'closer' if level > 0 else 'farther away'}, by about {times:.1f} times"


def sites_in_words(sites: Sequence[LeftOutSite]) -> list[str]:
    lines = [
        f"  {site.name}: {site.accuracy:.0%}, against {site.elsewhere:.0%} at the sites that the model learned from."
        for site in sites
        if site.accuracy is not None
    ]
    heading = (
        "The groups look like sites. Balanced accuracy of a fold model, without augmentation, on one that is left out:"
    )
    return [heading, *lines, "  For a new site, search with --target, or train with --policy wide."] if lines else []
