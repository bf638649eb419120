"""`faa train`."""

import shlex

from faa.cli.options import Keywords, with_flags
from faa.cli.output import output
from faa.commands.settings import TrainSettings


@with_flags(TrainSettings)
def command(given: Keywords, as_json: bool) -> None:
    from faa.commands.train import train_model
    from faa.training.distributed import is_follower

    if is_follower():  # under torchrun, the first process speaks for all
        del given["progress"]
        train_model(**given)
        return
    result = train_model(**given)
    output(
        as_json,
        {"run": str(result.run), "classes": result.classes, "chosen_beta": result.model.chosen_beta},
        f"The model is in {result.run}. Report: {result.run / 'report.html'}",
        f"Next: faa eval {shlex.quote(str(result.run))}",
    )
