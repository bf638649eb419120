"""The words that people use for splits, in the names of folders, files and arrays."""

import re

from faa.data.images import Split

SPLIT_WORDS: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_UNLABELLED = {"inference", "pred", "predict", "prediction", "predictions", "submission", "unlabeled", "unlabelled"}
_FILLERS = {
    *("all", "data", "dataset", "files", "part", "seg", "set", "single", "split", "to"),
    *("image", "images", "img", "imgs", "jpeg", "jpg", "photos", "pictures", "png"),
}


def words_of(name: str) -> list[str]:
    """`trainImages_2` has two, and so has `trainset`. Numbers are not words."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    return re.findall(r"[^\W\d_]+", re.sub(r"(train|training|val|test)(set|data|images)", r"\1 \2", spaced))


def split_mentioned(name: str) -> Split | None:
    splits = {SPLIT_WORDS[word] for word in words_of(name) if word in SPLIT_WORDS}
    return splits.pop() if len(splits) == 1 else None


def split_named(name: str) -> Split | None:
    """`test_set` is a split's name, and `test_tube` only mentions one."""
    return split_mentioned(name) if _says_only(name, set(SPLIT_WORDS)) else None


def is_unlabelled(name: str) -> bool:
    return _says_only(name, _UNLABELLED) and not is_container(name)


def is_container(name: str) -> bool:
    """Such as `images` or `img_part_2`, which say nothing of what is in them."""
    return _says_only(name, set())


def _says_only(name: str, vocabulary: set[str]) -> bool:
    words = set(words_of(name))
    return bool(words) and words <= vocabulary | _FILLERS
