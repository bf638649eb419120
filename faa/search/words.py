"""What a search found, in words."""

from collections.abc import Mapping, Sequence

from faa.augment.crop_names import Crop
from faa.augment.operations import OPERATIONS
from faa.augment.policy import SYMMETRIES, Policy
from faa.data.findings import listed
from faa.search.folds import SearchContext
from faa.search.screen import Screen
from faa.search.sites import LeftOutSite

_CROPS: dict[Crop, str] = {
    "short-crop": "a small one, since your images are framed alike",
    "shrink": "shrinking, which loses nothing at the edge",
    "none": "none, since shifting and shrinking make the models err",
}
# What the target looks like, for a positive and a negative difference
_LOOKS = {
    "Brightness": ("brighter", "darker"),
    "Contrast": ("higher in contrast", "lower in contrast"),
    "Color": ("more colourful", "less colourful"),
    "Warmth": ("warmer (more red, less blue)", "cooler (more blue, less red)"),
    "Tint": ("more magenta", "greener"),
    "Sharpness": ("sharper or busier", "blurrier or plainer"),
}
_NOTICEABLE_SCALE = 1.25


def screen_in_words(screen: Screen, context: SearchContext) -> list[str]:
    def limited_in(op: str) -> list[str]:
        names = [name for name, limits in screen.limits.items() if op in limits]
        return [name for name in names if op in SYMMETRIES or name not in screen.confused]  # the opening names those

    vouched = [op for op in screen.always if op in context.settings.always]
    found = [op for op in screen.always if op not in vouched]
    lists = {
        "Always on, since you vouch for them": vouched,
        "Always on, since your images mean the same after them": [op for op in found if not limited_in(op)],
        **{f"{op} for all but": [listed(limited_in(op))] for op in found if limited_in(op)},
        **{f"No {op}": [reason] for op, reason in screen.ruled_out.items()},
        "The training crop": [_CROPS[screen.crop]] if screen.crop in _CROPS else [],
    }
    unchecked = [name for name in screen.unchecked if name not in screen.confused]
    if unchecked and any(limited_in(op) or op in screen.ruled_out for op in SYMMETRIES):
        lists["Too few or too hard to check, so only --always can give them a flip or turn"] = [listed(unchecked)]
    if not context.target:  # a match may go beyond these
        ceilings = screen.ceilings
        lists |= {
            "Safe at any strength": [op for op, most in ceilings.items() if most in (0, 1) and not limited_in(op)],
            f"{'Allowed' if screen.too_weak else 'Safe'} up to a share of their full strength": [
                f"{op} {most:.0%}" for op, most in ceilings.items() if 0 < most < 1 and not limited_in(op)
            ],
            "Milder for some classes": [f"{op} ({listed(limited_in(op), 2)})" for op in ceilings if limited_in(op)],
            "Dropped as harmful or idle": screen.dropped,
        }

    opening = f"At {screen.image_size} px, the fold models get {screen.accuracy:.0%} of held-out images right."
    remedy = (
        "More images would help" if context.fits_heads_only else "--pretrained, more --epochs or more images would help"
    )
    if screen.too_weak:
        opening += (
            f" That is too weak to judge by, so nothing that could paint or remove a feature is allowed. {remedy}"
        )
        opening += ", and --always lets you vouch for a flip."
    elif screen.confused:
        changing = "only colours and tones" if screen.confuses_many else "in those classes only colours and tones"
        opening += f" They can't tell {listed(screen.confused)} apart, so {changing} may change. "
        opening += f"{remedy}, if their labels are right."
    return [opening, *(f"  {heading}: {', '.join(items)}." for heading, items in lists.items() if items)]


def differences_in_words(policy: Policy, differences: Mapping[str, float]) -> str:
    """The scale is that of the policy's matches, whose steps alone have a sign."""
    looks = [_LOOKS[op][gap < 0] for op, gap in differences.items()]
    matches = [steps for steps in policy.sub_policies if steps]
    zooms = [step.magnitude * step.sign for steps in matches for step in steps if step.op == "Scale" and step.sign]
    power = OPERATIONS["Scale"].limit * sum(zooms) / max(len(matches), 1)
    if (times := 1.5 ** abs(power)) >= _NOTICEABLE_SCALE:
        looks.insert(0, f"{'closer' if power > 0 else 'farther away'}, by about {times:.1f} times")
    if not looks:
        return "The target's images look much like the training images."
    return f"Compared with the training images, the target's images are: {'; '.join(looks)}."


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
