"""Images that come without labels."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from faa.data.readers.walking import contents_of, describe_other_files, selected
from faa.errors import InputError
from faa.progress import Progress
from faa.settings import PathLike


def image_files(paths: Sequence[PathLike], only: str | None, progress: Progress) -> Iterator[str]:
    for path in map(Path, paths):
        if not path.exists():
            raise InputError(f"There is no file or folder {path}.")
        if not path.is_dir():
            yield str(path)
            continue
        contents = contents_of(path)
        if others := selected(contents.others, only):
            progress.warn(describe_other_files([str(path / name) for name in others]))
        if not (found := selected(contents.images, only)):
            raise InputError(
                f"{path} holds no image that faa reads{f' and that matches --only {only}' if only else ''}."
            )
        yield from (str(path / name) for name in found)
