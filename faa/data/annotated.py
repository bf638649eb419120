"""The images of a search, with classes or with any other targets."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from faa.data.decode.decoding import Sides
from faa.data.decode.masks import masks_of, read_mask
from faa.data.findings import Findings
from faa.data.image_files import Broken, open_image, read_in_parallel, report_broken
from faa.data.images import Images, Indices
from faa.data.loading import Data, load_opened, with_duplicates, with_window
from faa.data.opening import OpenDataset, name_of, parts_by_split, path_of
from faa.data.readers.dataset import Pairs, groups_of, items_of
from faa.data.readers.file_names import group_in
from faa.data.readers.item_targets import annotation_of, image_of, targets_of
from faa.data.readers.items import NotAClassError, reading_item
from faa.data.readers.mask_folder import paired_files
from faa.data.readers.records import Listing, Record, Request
from faa.data.settings import AnnotatedSettings, DatasetLike, Task
from faa.data.targets import Targets
from faa.errors import InputError
from faa.progress import Progress
from faa.storage import check_not_input

# A search on frozen features uses fewer images than these, so no more are read.
_MOST_WITH_VECTORS = 1000
_MOST_WITH_DENSE_TARGETS = 256
_LIKELY_CLASSES = 20


class Loaded(NamedTuple):
    task: Task
    opened: OpenDataset
    data: Data
    again: Callable[[Progress, Sides], Data]  # at another size


def load_annotated(
    dataset: DatasetLike, settings: AnnotatedSettings, progress: Progress, sides: Callable[[Task], Sides], output: Path
) -> Loaded:
    """Take the targets as classes if they can be. `output` is a file that must not be one of the data set's."""
    if not (settings.masks or settings.regression):
        with suppress(NotAClassError):
            opened = OpenDataset.open(dataset, settings, Findings())
            check_not_input(output, opened.reads(output))
            load = partial(load_opened, opened)
            data = load(progress, sides("classes"))
            is_numbered = not opened.location and all(map(str.isdecimal, data.classes))
            if is_numbered and len(data.classes) > _LIKELY_CLASSES:
                progress.warn("These whole numbers count as classes. If they are quantities, pass regression=True.")
            return Loaded("classes", opened, data, load)
    if settings.masks:
        source = _Annotated.from_files(dataset, settings, progress)
    else:
        source = _Annotated.from_items(dataset, settings)
    check_not_input(output, source.opened.reads(output) or output.resolve() in map(Path.resolve, source.masks.values()))
    task: Task = "dense" if source.is_dense else "vectors"
    return Loaded(task, source.opened, source.load(progress, sides(task)), source.load)


@dataclass(frozen=True)
class _ImagesOf(Sequence[Any]):
    items: Sequence[Any]
    rows: list[int]
    settings: AnnotatedSettings

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> Any:
        with reading_item(self.rows[index]):
            return image_of(self.items[self.rows[index]], self.settings)


@dataclass(frozen=True)
class _Annotated:
    """A data set whose targets aren't classes. faa trains nothing on it, so it holds no test image out."""

    opened: OpenDataset  # its images, as if all were of one class
    settings: AnnotatedSettings
    is_dense: bool
    masks: dict[str, Path]  # of files, by their names
    items: _ImagesOf | None = None  # else

    @classmethod
    def from_files(cls, dataset: DatasetLike, settings: AnnotatedSettings, progress: Progress) -> Self:
        assert settings.masks
        request = Request(settings, Findings())
        folder = path_of(dataset)
        pairs = paired_files(folder, Path(settings.masks), request)
        masks = {name: mask for name, mask in pairs.items() if mask}
        lacking = {f"{folder}/{name}": f"no mask in {settings.masks} has its stem" for name in pairs.keys() - masks}
        report_broken(dict(sorted(lacking.items())), settings.skip_broken, progress)
        names = np.array(list(masks))[_rows(len(masks), settings, is_dense=True)].tolist()
        pattern = settings.group_by
        records = [Record(name, "", group=group_in(name, pattern) if pattern else "") for name in names]
        opened = OpenDataset(name_of(dataset), [Listing(records, folder)], settings, request.findings, ())
        return cls(opened, settings, True, masks)

    @classmethod
    def from_items(cls, dataset: DatasetLike, settings: AnnotatedSettings) -> Self:
        part = parts_by_split(dataset, Findings())["train"]
        if isinstance(part, str | Path):
            raise InputError(f"The labels of {part} are classes. For numbers, pass a Dataset or arrays.")
        items = items_of(part)
        with reading_item(0):
            is_dense = annotation_of(items[0], settings, side=1).kind != "vector"
        images = _ImagesOf(items, _rows(len(items), settings, is_dense), settings)
        groups = groups_of(part, settings.groups, len(items))
        kept_groups = None if groups is None else np.asarray(groups)[images.rows].tolist()
        pairs = Pairs(images, [0] * len(images), groups=kept_groups)
        alone = settings.model_copy(update=dict.fromkeys(("validation", "test", "groups", "columns")))
        opened = replace(OpenDataset.open(pairs, alone, Findings()), name=name_of(dataset))
        return cls(opened, settings, is_dense, {}, images)

    def load(self, progress: Progress, sides: Sides) -> Data:
        opened = self.opened
        settings = self.settings
        if settings.imbalance or settings.relabel or (self.is_dense and settings.fit not in (None, "stretch")):
            raise InputError("--imbalance, --relabel and --fit are for images with one class each. Drop them.")
        source = opened.read(opened.decoding(sides), progress)
        report_broken(source.broken, settings.skip_broken, progress)
        source = with_duplicates(source, settings)
        source = with_window(opened, source, np.zeros(len(source.splits["train"]), bool), progress)
        images = self._with_targets(source.splits["train"], source.decoding.side, progress)
        assert images.targets
        data = Data(
            name=opened.name,
            classes=images.targets.classes,
            train=replace(images, labels=_strata(images.targets, source.decoding.side)),
            validation=None,
            test=images[:0],
            suspects=np.zeros(0, bool),
            left_out=images[:0],
            unused=images[:0],
            test_is_drawn=False,
            decoding=source.decoding,
            imbalance=None,
            subset=settings.subset,
            shortcuts=None,
        )
        for note in opened.findings.notes:
            progress.warn(note)
        progress.say(data.summary())
        return data

    def _with_targets(self, images: Images, side: int, progress: Progress) -> Images:
        assert images.phashes is not None and images.names is not None
        sizes = images.phashes["size"]
        if self.items:
            annotations = []
            for row in self.items.rows:
                with reading_item(row):
                    annotations.append(annotation_of(self.items.items[row], self.settings, side))
            return replace(images, targets=targets_of(annotations, sizes.tolist(), self.settings.regression))

        def read(path: str) -> Any:
            with open_image(path) as mask:
                return read_mask(mask, side)

        files = [str(self.masks[name]) for name in images.names]
        masks = read_in_parallel(read, files)
        broken = {file: mask.reason for file, mask in zip(files, masks, strict=True) if isinstance(mask, Broken)}
        report_broken(broken, self.settings.skip_broken and len(broken) < len(files), progress)
        whole = np.array([file not in broken for file in files])
        codes, own_sizes = zip(*(mask for mask in masks if not isinstance(mask, Broken)), strict=True)
        return replace(images[whole], targets=masks_of(codes, own_sizes, sizes[whole].tolist()))


def _rows(count: int, settings: AnnotatedSettings, is_dense: bool) -> list[int]:
    most = min(settings.subset or count, _MOST_WITH_DENSE_TARGETS if is_dense else _MOST_WITH_VECTORS)
    return sorted(np.random.default_rng(2).permutation(count)[:most].tolist())


def _strata(targets: Targets, side: int) -> Indices:
    """Return each image's rarest class, by which folds and slices are stratified."""
    if not np.ptp(targets.shares(side=min(4, side)), axis=(0, 2, 3)).any():
        raise InputError(f"The targets ({targets.kind}) are the same everywhere, so a search has nothing to go by.")
    shares = targets.shares(side=1)[:, :, 0, 0]
    is_present = shares > (0 if targets.is_dense else shares.mean(0))
    return np.where(is_present, is_present.sum(0), np.inf).argmin(1)
