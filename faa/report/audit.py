"""The page of `faa audit`."""

from collections.abc import Sequence

import torch

from faa.data.decode.close_ups import close_ups
from faa.data.decode.decoding import Decoding
from faa.data.images import Images
from faa.evaluation.audit import Suspect
from faa.report.html import render_page
from faa.report.pictures import picture_uri

_MOST_PICTURES = 300
_SIDE = 256


def audit_page(name: str, suspects: Sequence[Suspect], images: Images, total: int, decoding: Decoding) -> str:
    """`images` are those of the `suspects`."""
    pictures, _ = close_ups(images[:_MOST_PICTURES], decoding, _SIDE).tensors(torch.device("cpu"))
    return render_page(
        "audit.html",
        title=f"Labels to check in {name}",
        shown=list(zip(suspects, map(picture_uri, pictures), strict=False)),
        count=len(suspects),
        total=total,
        has_thumbnails=True,
    )
