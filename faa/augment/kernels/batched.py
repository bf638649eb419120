"""Torch kernels. Each takes float images (n, C, H, W) in [0, 1] on any device, and leaves its input untouched."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from faa.augment.kernels import camera
from faa.augment.kernels.parameters import GREY, Affine, OpParameters, quarter_turns
from faa.devices import send


def _per_image(values: Tensor, images: Tensor) -> Tensor:
    return send(values.to(images.dtype), images.device).view(-1, 1, 1, 1)


def _levels(images: Tensor) -> Tensor:
    return (images * 255).round()


def _luma(images: Tensor) -> Tensor:
    if images.shape[1] == 1:
        return images
    red, green, blue = images.split(1, dim=1)
    return (0.299 * red).add_(green, alpha=0.587).add_(blue, alpha=0.114)


def _enhance(images: Tensor, dull: Tensor, params: OpParameters) -> Tensor:
    """Extrapolate away from a degenerate image or, with a negative amount, blend towards it."""
    return torch.addcmul(images, images - dull, _per_image(params.amount, images)).clamp_(0, 1)


def warp(affine: Affine, images: Tensor, params: OpParameters) -> Tensor:
    n, _, height, width = images.shape
    coefficients = np.stack(np.broadcast_arrays(*affine(params.amount.double().numpy(), width, height)), axis=1)
    # grid_sample measures the input in half-sides from its centre.
    matrix = send(torch.from_numpy(coefficients.reshape(n, 2, 3) * [[2 / width], [2 / height]]).float(), images.device)
    x = torch.arange(width, dtype=images.dtype, device=images.device) - (width - 1) / 2
    y = torch.arange(height, dtype=images.dtype, device=images.device)[:, None] - (height - 1) / 2
    from_x, from_y, shift = matrix[..., None, None].unbind(2)
    grid = from_x * x + (from_y * y + shift)  # (n, 2, H, W)
    warped = F.grid_sample(images, grid.permute(0, 2, 3, 1), padding_mode="reflection", align_corners=False)
    if params.fill == "grey":
        warped.masked_fill_((grid.abs() > 1).any(1, keepdim=True), GREY / 255)
    return warped.clamp_(0, 1)


def flip_x(images: Tensor, params: OpParameters) -> Tensor:
    return images.flip(3)


def flip_y(images: Tensor, params: OpParameters) -> Tensor:
    return images.flip(2)


def rotate90(rotation: Affine, images: Tensor, params: OpParameters) -> Tensor:
    turns = quarter_turns(params.u)
    if images.shape[2] != images.shape[3]:  # the frame keeps its shape, so the turn leaves borders to fill
        return warp(rotation, images, params._replace(amount=90 * turns))
    turned = torch.empty_like(images)
    for count in (1, 2, 3):
        rows = send((turns == count).nonzero()[:, 0], images.device)
        turned[rows] = images[rows].rot90(count, (2, 3))
    return turned


def brightness(images: Tensor, params: OpParameters) -> Tensor:
    return (images * _per_image(1 + params.amount, images)).clamp_(0, 1)


def color(images: Tensor, params: OpParameters) -> Tensor:
    return _enhance(images, _luma(images), params)


def contrast(images: Tensor, params: OpParameters) -> Tensor:
    return _enhance(images, _luma(images).mean((2, 3), keepdim=True), params)


def sharpness(images: Tensor, params: OpParameters) -> Tensor:
    """Enhance against Pillow's SMOOTH: a 3×3 box whose centre counts five times, with the border left alone."""
    rows = images[:, :, :-2] + images[:, :, 1:-1] + images[:, :, 2:]
    box = rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:]
    smooth = images.clone()
    smooth[:, :, 1:-1, 1:-1] = box.add_(images[:, :, 1:-1, 1:-1], alpha=4).div_(13)
    return _enhance(images, smooth, params)


def _mixed(images: Tensor, mixes: np.ndarray) -> Tensor:
    return torch.einsum("nij,njhw->nihw", send(torch.from_numpy(mixes).to(images.dtype), images.device), images)


def mix_colours(mix: camera.Mix, images: Tensor, params: OpParameters) -> Tensor:
    return _mixed(images, mix(params.amount.double().numpy())).clamp_(0, 1)


def stain(images: Tensor, params: OpParameters) -> Tensor:
    mixes = camera.stain(params.amount.double().numpy(), params.u.numpy(), params.v.numpy())
    transmitted = (255 * images + 1) / 256  # never 0, whose density is infinite
    return ((256 * _mixed(transmitted.log(), mixes).exp() - 1) / 255).clamp_(0, 1)


def gamma(images: Tensor, params: OpParameters) -> Tensor:
    return images.clamp(min=1e-12) ** _per_image(2**-params.amount, images)  # the slope at 0 is infinite


def blur(images: Tensor, params: OpParameters) -> Tensor:
    """Pillow's GaussianBlur: three passes each way of a box whose ends count in part (Gwosdek et al., 2011)."""
    count, channels, height, width = images.shape
    variance = (params.amount[:, None] * min(height, width)) ** 2 / 3
    whole = (((12 * variance + 1).sqrt() - 1) / 2).floor()
    radius = whole + (2 * whole + 1) * (whole * (whole + 1) - 3 * variance) / (6 * (variance - (whole + 1) ** 2))
    reach = int(whole.max()) + 1
    boxes = (radius + 1 - torch.arange(-reach, reach + 1, device="cpu").abs()).clamp(0, 1) / (2 * radius + 1)
    boxes = send(boxes.to(images.dtype), images.device).repeat_interleave(channels, 0)[:, None, None]
    planes = images.flatten(0, 1)[None]
    for _ in range(6):  # each pass works along the rows, and then swaps them with the columns
        planes = F.conv2d(F.pad(planes, (reach, reach, 0, 0), mode="replicate"), boxes, groups=count * channels).mT
    return planes.reshape(images.shape).clamp(0, 1)


def noise(images: Tensor, params: OpParameters) -> Tensor:
    def positions(start: Tensor, length: int) -> Tensor:
        first = (start[:, None] * camera.NOISE_SIDE).long()
        return send((first + torch.arange(length, device="cpu")) % camera.NOISE_SIDE, images.device)

    rows = positions(params.v, images.shape[2])[:, None, :, None]
    columns = positions(params.u, images.shape[3])[:, None, None, :]
    grain = send(torch.from_numpy(camera.noise()), images.device)[rows, columns]
    return torch.addcmul(images, grain, _per_image(params.amount, images)).clamp_(0, 1)


def solarize(images: Tensor, params: OpParameters) -> Tensor:
    return torch.where(_levels(images) >= _per_image(256 - params.amount, images), 1 - images, images)


def posterize(images: Tensor, params: OpParameters) -> Tensor:
    step = _per_image(2 ** params.amount.ceil(), images)
    return torch.where(step > 1, (_levels(images) / step).floor_() * (step / 255), images)


def invert(images: Tensor, params: OpParameters) -> Tensor:
    return 1 - images


def autocontrast(images: Tensor, params: OpParameters) -> Tensor:
    low = images.amin((2, 3), keepdim=True)
    span = images.amax((2, 3), keepdim=True) - low
    flat = span < 0.5 / 255  # rounding noise from an earlier step is no contrast to stretch
    return (images - low.masked_fill(flat, 0)) / span.masked_fill(flat, 1)


def equalize(images: Tensor, params: OpParameters) -> Tensor:
    levels = _levels(images).long().flatten(2)  # (n, C, H × W)
    histogram = levels.new_zeros(*levels.shape[:2], 256).scatter_add_(2, levels, levels.new_ones(1).expand_as(levels))
    # As in Pillow, the brightest level doesn't count, and a channel with under 255 other pixels stays as it is.
    step = (levels.shape[2] - histogram.gather(2, levels.amax(2, keepdim=True))) // 255
    table = ((histogram.cumsum(2) - histogram + step // 2) // step.clamp(min=1)).clamp_(max=255).to(images) / 255
    return torch.where(step[..., None] > 0, table.gather(2, levels).view(images.shape), images)


def cutout(images: Tensor, params: OpParameters) -> Tensor:
    height, width = images.shape[2:]
    side = (params.amount.double() * min(height, width)).round()[:, None]

    def covered(centre: Tensor, length: int) -> Tensor:
        offset = torch.arange(length, device="cpu") - (centre.double()[:, None] * length - side / 2).round()
        return send((offset >= 0) & (offset < side), images.device)

    rows = covered(params.v, height)
    columns = covered(params.u, width)
    return images.masked_fill(rows[:, None, :, None] & columns[:, None, None, :], GREY / 255)


def sample_pairing(images: Tensor, params: OpParameters) -> Tensor:
    return torch.lerp(images, params.partners(), _per_image(params.amount, images))
