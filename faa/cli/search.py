"""`faa search`."""

import shlex

from faa.cli.options import Keywords, with_flags
from faa.cli.output import output
from faa.commands.settings import SearchSettings


@with_flags(SearchSettings)
def command(given: Keywords, as_json: bool) -> None:
    from faa.commands.search import search

    settings = SearchSettings(**given)
    result = search(settings)
    count = len(result.policy.sub_policies)
    seconds = result.policy.provenance["seconds"]
    flags = ["--yoto"]
    if settings.pretrained:
        flags.append("--pretrained")
    if settings.skip_broken:
        flags.append("--skip-broken")
    output(
        as_json,
        {"policy": str(result.file), "run": str(result.run), "sub_policies": count, "seconds": seconds},
        f"Wrote {count} sub-policies to {result.file}. Report: {result.run / 'report.html'}",
        f"Next: faa train --policy {shlex.quote(str(result.file))} {' '.join(flags)}",
    )
