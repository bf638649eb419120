"""`faa search`."""

import shlex

from faa.cli.options import Keywords, with_flags
from faa.cli.output import output
from faa.commands.settings import SearchSettings

_FOR_TRAINING_TOO = ("pretrained", "model", "weights", "data_dir", "skip_broken")  # a policy remembers the rest


@with_flags(SearchSettings)
def command(given: Keywords, as_json: bool) -> None:
    from faa.commands.search import search

    settings = SearchSettings(**given)
    result = search(settings)
    count = len(result.policy.sub_policies)
    seconds = result.policy.provenance["seconds"]
    flags = ["--policy", str(result.file), "--yoto"]
    for name in _FOR_TRAINING_TOO:
        if value := given.get(name):
            flags += [f"--{name.replace('_', '-')}", *([] if value is True else [str(value)])]
    step = f"faa train {shlex.join(flags)}"
    if result.data.train.targets:
        step = (
            f"faa show {shlex.quote(str(result.file))}, and PolicyTransform({str(result.file)!r}) in your training loop"
        )
        step = step if count or result.policy.always else "keep your own augmentation, since this policy does nothing"
    output(
        as_json,
        {"policy": str(result.file), "run": str(result.run), "sub_policies": count, "seconds": seconds},
        f"Wrote {count} sub-policies to {result.file}. Report: {result.run / 'report.html'}",
        f"Next: {step}",
    )
