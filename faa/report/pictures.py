"""Images as data URIs, for pages that need no other file."""

import base64
import io

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from faa.data.decode.decoding import Decoding
from faa.data.images import to_pillow

THUMBNAIL = 64  # pixels. Up to this, each of them is shown as it is
_OVERLAY = 256  # pixels


def data_uri(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _uri(picture: Image.Image, lossless: bool = False) -> str:
    kind = "png" if lossless or picture.height <= THUMBNAIL or picture.has_transparency_data else "jpeg"
    buffer = io.BytesIO()
    picture.save(buffer, kind, quality=90)
    return data_uri(kind, buffer.getvalue())


def picture_uri(image: Tensor, lossless: bool = False) -> str:
    """Encode a float image (C, H, W)."""
    return _uri(to_pillow((255 * image).round().byte().numpy()), lossless)


def strip_uri(images: Tensor) -> str:
    """Encode float images (n, C, H, W) side by side."""
    return picture_uri(torch.cat(list(F.pad(images, (0, images.shape[-1] // 32 + 1), value=1)), 2))


def thumbnail_uri(path: str) -> str:
    return _uri(to_pillow(Decoding(side=160, fit="pad").read(path)))


def outline_uri(heatmap: Tensor) -> str:
    """Encode an overlay that outlines where `heatmap`, (h, w) in [0, 1], is over a half."""
    enlarged = F.interpolate(heatmap[None, None], _OVERLAY, mode="bicubic")[0, 0]
    slope = torch.hypot(*torch.gradient(enlarged)).clamp(min=1e-6)
    distance = (enlarged - 0.5).abs() / slope  # from the line, in pixels
    white = (1.25 - distance).clamp(0, 1)
    opaque = (2 - distance).clamp(0, 1)
    return _uri(Image.fromarray((255 * torch.stack([white, opaque], 2)).byte().numpy()))
