"""Finding each image's nearest neighbours by its spectrum, in time that grows about linearly."""

from functools import cache
from itertools import product

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from faa.data.decode.perceptual_hashes import FREQUENCIES, THUMBNAIL, PHashes

Pairs = NDArray[np.int64]  # (m, 2), of rows

NEIGHBOURS = 4
_EXHAUSTIVE = 4000  # up to this many images, each is compared with all others
_IMAGES_PER_CELL = 256
_CELLS_PER_IMAGE = 3
_SHIFTS = [0.45 * step for step in range(-3, 4)]  # in pixels of the thumbnail
_RICH = 25  # frequencies; photos have 40 to 80
_SAME_COLOUR = 7  # of 127
_AT_ONCE = 512


def likely_pairs(phashes: PHashes, wanted: NDArray[np.bool_] | None = None) -> Pairs:
    """Each image, or each `wanted` one, with its nearest few, by a description that no flip, turn or shift changes."""
    count = len(phashes)
    asking = torch.from_numpy(np.ones(count, bool) if wanted is None else wanted)
    descriptors = torch.empty(count, _invariants(_spectra(phashes[:1])).shape[1], device="cpu")
    for start in range(0, count, _AT_ONCE):
        descriptors[start : start + _AT_ONCE] = _invariants(_spectra(phashes[start : start + _AT_ONCE]))
    descriptors -= descriptors.mean(0)
    F.normalize(descriptors, out=descriptors)
    found = [_nearest(descriptors, cell[asking[cell]], cell) for cell in _cells(descriptors) if len(cell) > 1]
    if not found:
        return np.zeros((0, 2), np.int64)
    rows, others, closeness = (torch.cat(column).numpy() for column in zip(*found, strict=True))
    # An image lies in several cells. Keep its best neighbours of all, each once.
    _, once = np.unique(rows * count + others, return_index=True)
    order = once[np.lexsort((-closeness[once], rows[once]))]
    ranks = np.arange(len(order)) - np.searchsorted(rows[order], rows[order])
    best = order[ranks < NEIGHBOURS]
    codes = np.unique(np.minimum(rows, others)[best] * count + np.maximum(rows, others)[best])
    return np.stack(np.divmod(codes, count), 1)


def distances(phashes: PHashes, pairs: Pairs) -> NDArray[np.float32]:
    """One less the correlation of two images' detail, under the flip, turn and small shift that suit them best.

    That is raised where it proves little: smooth images often agree by chance, and other colours speak against a copy.
    """
    found = []
    for start in range(0, len(pairs), _AT_ONCE):
        batch = phashes[pairs[start : start + _AT_ONCE]]
        first = _unit(_spectra(batch[:, 0]))
        second = _unit(_spectra(batch[:, 1]))
        correlation = _best_correlation(first, second)
        smoothness = (_RICH / _richness(first, second)).clamp(min=1)
        colour_gap = torch.from_numpy(batch["colour"].copy()).float().diff(dim=1).abs().flatten(1).amax(1)
        found.append((1 - correlation) * smoothness * (colour_gap / _SAME_COLOUR).square().clamp(1, 4))
    return torch.cat(found).numpy() if found else np.zeros(0, np.float32)


def rough_likeness(first: PHashes, second: PHashes) -> NDArray[np.float64]:
    """Return each pair's similarity in colours and directions of detail, which outlast a crop or a border."""
    one, other = (_invariants(_spectra(phashes)) for phashes in (first, second))
    colour_gap = np.abs(first["colour"].astype(int) - second["colour"]).max((1, 2))
    return F.cosine_similarity(one, other).numpy() - colour_gap / 127


def _spectra(phashes: PHashes) -> Tensor:
    return torch.from_numpy(phashes["spectrum"].copy())


def _richness(first: Tensor, second: Tensor) -> Tensor:
    """About how many frequencies share the two images' energy."""
    shares = (first * first.conj() + second * second.conj()).real / 2
    return (-shares * (shares + 1e-12).log()).sum(1).exp()


def _unit(spectra: Tensor) -> Tensor:
    return torch.view_as_complex(F.normalize(spectra.float(), dim=(1, 2)))


def _best_correlation(first: Tensor, second: Tensor) -> Tensor:
    """Return the correlation of (n, frequencies) spectra, under the best flip, turn and shift."""
    real, imaginary = torch.view_as_real(first).permute(2, 1, 0).contiguous()
    both = torch.view_as_real(torch.cat([second, second.conj()], 1)).permute(2, 1, 0).contiguous()
    other_real, other_imaginary = (
        part.index_select(0, _symmetry_table().flatten()).view(8, *real.shape) for part in both
    )  # (8, frequencies, n)
    cos, sin = _shift_waves()
    cross_real = torch.addcmul(real * other_real, imaginary, other_imaginary)
    cross_imaginary = torch.addcmul(real * other_imaginary, imaginary, other_real, value=-1)
    return (cos @ cross_real + sin @ cross_imaginary).flatten(0, 1).amax(0)


@cache
def _symmetry_table() -> Tensor:
    """(8, frequencies): where each flip or turn takes a frequency, among the frequencies and then their negatives."""
    indices = {wave: index for index, wave in enumerate(FREQUENCIES + [(-y, -x) for y, x in FREQUENCIES])}
    layouts = (FREQUENCIES, [(x, y) for y, x in FREQUENCIES])
    table = [
        [indices[down * y, across * x] for y, x in waves] for waves, across, down in product(layouts, (1, -1), (1, -1))
    ]
    return torch.tensor(table, device="cpu")


@cache
def _shift_waves() -> Tensor:
    """(2, shifts, frequencies): from a cross-spectrum's real and imaginary parts to the correlation at each shift."""
    phases = 2 * np.pi / THUMBNAIL * np.array(FREQUENCIES) @ np.array(list(product(_SHIFTS, _SHIFTS))).T
    return torch.from_numpy(np.stack([np.cos(phases.T), np.sin(phases.T)])).float().contiguous()


def _invariants(spectra: Tensor) -> Tensor:
    """Return descriptors that no shift, flip or turn changes: sums and gaps of four magnitudes each."""
    octant = [index for index, (down, across) in enumerate(FREQUENCIES) if 0 <= across <= down]
    sets = _symmetry_table()[[0, 1, 4, 5]][:, octant] % len(FREQUENCIES)
    plain, mirrored, transposed, turned = _unit(spectra).abs().sqrt()[:, sets].unbind(1)
    upright = plain + mirrored
    sideways = transposed + turned
    upright_gap = (plain - mirrored).abs()
    sideways_gap = (transposed - turned).abs()
    sums = [upright + sideways, upright_gap + sideways_gap]
    gaps = [(upright - sideways).abs(), (upright_gap - sideways_gap).abs()]
    radii = upright.new_tensor([FREQUENCIES[index] for index in octant]).norm(dim=1)
    # Resizing dulls the higher frequencies, so each is measured against those of about its height.
    usual = sums[0] @ torch.softmax(-((radii[:, None] - radii) ** 2) / 18, dim=0) * radii**0.25 + 1e-6
    return torch.cat([part / usual for part in sums + gaps], 1)


def _cells(descriptors: Tensor) -> list[Tensor]:
    """Overlapping sets of rows, around the centres of a rough k-means. Rows must come in random order."""
    if len(descriptors) <= _EXHAUSTIVE:
        return [torch.arange(len(descriptors), device="cpu")]
    centres = descriptors[: len(descriptors) // _IMAGES_PER_CELL]
    for _ in range(2):
        nearest = _top(descriptors, centres, 1)[1].flatten()
        centres = F.normalize(torch.zeros_like(centres).index_add_(0, nearest, descriptors))
    cells = _top(descriptors, centres, _CELLS_PER_IMAGE)[1].flatten()
    members = (cells.argsort(stable=True) // _CELLS_PER_IMAGE).split(cells.bincount().tolist())
    # Blank images all fall into one cell, of any size.
    return [part for cell in members for part in cell.split(_EXHAUSTIVE)]


def _nearest(descriptors: Tensor, queries: Tensor, cell: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    closeness, indices = _top(descriptors[queries], descriptors[cell], min(NEIGHBOURS + 1, len(cell)))
    rows = queries[:, None].expand_as(indices)
    others = cell[indices]
    distinct = rows != others
    return rows[distinct], others[distinct], closeness[distinct]


def _top(queries: Tensor, candidates: Tensor, count: int) -> tuple[Tensor, Tensor]:
    values, indices = zip(*((batch @ candidates.T).topk(count) for batch in queries.split(_AT_ONCE)), strict=True)
    return torch.cat(values), torch.cat(indices)
