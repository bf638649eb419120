"""A run's report, as a file."""

from pathlib import Path

from faa.data.images import Images

PAGE = "report.html"


def page_shows(folder: Path, test: Images) -> bool:
    """Whether the report exists, and was written for these test images."""
    file = folder / PAGE
    return file.exists() and test.fingerprint().encode() in file.read_bytes()
