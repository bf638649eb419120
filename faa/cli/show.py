"""`faa show`."""

from faa.cli.options import Keywords, with_flags
from faa.cli.output import output
from faa.commands.settings import ShowSettings


@with_flags(ShowSettings)
def command(given: Keywords, as_json: bool) -> None:
    from faa.commands.show import show_policy
    from faa.report import tables

    name, uses, picture, limits = show_policy(**given)
    output(
        as_json,
        {"operations": [use._asdict() for use in uses], "picture": picture and str(picture)},
        tables.uses_table(name, uses),
        *limits,
        f"Picture: {picture}" if picture else "Pass --dataset to see it on images.",
    )
