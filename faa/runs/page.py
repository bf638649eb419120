"""A run's report, as a file."""

from pathlib import Path

from faa.data.images import Images

PAGE = "report.html"


def page_shows(folder: Path, test: Images) -> bool:
    """Test images may have changed since it was written."""
    file = folder / PAGE
    return file.exists() and test.fingerprint().encode() in file.read_bytes()
