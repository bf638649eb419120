"""`faa clear-cache`."""

from faa.cli.options import Keywords, with_flags
from faa.cli.output import output
from faa.settings import Settings


@with_flags(Settings)
def command(given: Keywords, as_json: bool) -> None:
    from faa.data.decode.cache import clear_cache

    size = clear_cache()
    output(as_json, {"bytes": size}, f"Deleted {size / 2**20:,.1f} MB of decoded images.")
