"""The words that people use for splits, in the names of folders, files and arrays."""

import re

from faa.data.images import Split

SPLIT_WORDS: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
NO_LABEL = {"nolabel", "nolabels", "unlabeled", "unlabelled"}
_TO_PREDICT = {"inference", "pred", "predict", "prediction", "predictions", "submission"}
_FILLERS = {
    *("all", "data", "dataset", "files", "part", "seg", "set", "single", "split", "to"),
    *("image", "images", "img", "imgs", "jpeg", "jpg", "photos", "pictures", "png"),
}


def words_of(name: str) -> list[str]:
    """Split a name into words. `trainImages_2` has two, and so has `trainset`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    spaced = re.sub(r"^is(?=train|val|test)", "is ", spaced)
    return re.findall(r"[^\W\d_]+", re.sub(r"(train|training|val|test)(set|data|images)", r"\1 \2", spaced))


def subject_of(name: str) -> str:
    """Return what a name says beside a split and fillers: `pets` for `pets_train_images`."""
    return "".join(word for word in words_of(name) if word not in _FILLERS and word not in SPLIT_WORDS)


def split_mentioned(name: str) -> Split | None:
    splits = {SPLIT_WORDS[word] for word in words_of(name) if word in SPLIT_WORDS}
    return splits.pop() if len(splits) == 1 else None


def split_named(name: str) -> Split | None:
    """Return the split that a name stands for: `test_set` does, and `test_tube` only mentions one."""
    return None if subject_of(name) else split_mentioned(name)


def is_generic(name: str) -> bool:
    """Whether it is a name such as `train` or `img_part_2`, which says nothing of what the images show."""
    return bool(words_of(name)) and not subject_of(name)


def may_be_unlabelled(name: str) -> bool:
    """Whether folders of this name often hold images without labels. `train` and `valid` are ordinary words."""
    is_held_out = split_named(name) in ("validation", "test") and name.lower() != "valid"
    return is_held_out or subject_of(name) in NO_LABEL | _TO_PREDICT
