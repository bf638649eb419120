"""The operations' names, apart from their kernels, so that flags can be checked without importing torch."""

from difflib import get_close_matches

PAPER_OPERATIONS = (
    *("ShearX", "ShearY", "TranslateX", "TranslateY", "Rotate"),
    *("Contrast", "Color", "Brightness", "Sharpness", "Solarize", "Posterize"),
    *("Cutout", "AutoContrast", "Invert", "Equalize", "SamplePairing"),
)
FLIPS_AND_TURNS = ("FlipX", "FlipY", "Rotate90")
# Symmetries are decided apart, SamplePairing does nothing to single images, and Scale is a Zoom for another camera.
SEARCHED_OPERATIONS = (
    *("ShearX", "ShearY", "TranslateX", "TranslateY", "Rotate", "Zoom"),
    *("Contrast", "Color", "Brightness", "Sharpness", "Solarize", "Posterize"),
    *("Cutout", "AutoContrast", "Invert", "Equalize"),
    *("Hue", "Warmth", "Tint", "Stain", "Gamma", "Blur", "Noise"),
)
OPERATION_NAMES = (*SEARCHED_OPERATIONS, "SamplePairing", "Scale", *FLIPS_AND_TURNS)


def canonical_name(name: str) -> str:
    """Return an operation's name as we spell it, given it in any letter case."""
    names = {known.lower(): known for known in OPERATION_NAMES}
    if (lowered := name.strip().lower()) in names:
        return names[lowered]
    close = get_close_matches(lowered, names, n=1)
    advice = f"did you mean {names[close[0]]}?" if close else f"choose from {', '.join(OPERATION_NAMES)}"
    raise ValueError(f"unknown operation {name!r}; {advice}")
