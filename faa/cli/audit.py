"""`faa audit`."""

from faa.cli.options import Keywords, with_flags
from faa.cli.output import output
from faa.commands.settings import AuditSettings


@with_flags(AuditSettings)
def command(given: Keywords, as_json: bool) -> None:
    from faa.commands.audit import audit_labels
    from faa.report import tables

    suspects, images, file, page = audit_labels(**given)
    output(
        as_json,
        {"suspects": [each._asdict() for each in suspects], "images": images, "file": str(file), "page": str(page)},
        *([tables.suspects_table(suspects)] if suspects else []),
        f"{len(suspects):,} of {images:,} labels are worth a look. List: {file}",
        f"Pictures: {page}",
    )
