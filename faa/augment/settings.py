"""What every command that uses a policy can be told."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import PlainSerializer, PlainValidator

from faa.augment.operation_names import canonical_name
from faa.settings import PathLike, Settings

if TYPE_CHECKING:
    from faa.augment.policy import Policy

    PolicyLike = Policy | PathLike
else:
    PolicyLike = Any  # importing Policy would import torch


def _operation_names(names: Any) -> tuple[str, ...]:
    if names is None:
        return ()
    if not isinstance(names, Iterable):
        raise ValueError("give the names of operations")
    return tuple(canonical_name(str(name)) for name in (names.split(",") if isinstance(names, str) else names))


OperationNames = Annotated[Sequence[str], PlainValidator(_operation_names), PlainSerializer(sorted)]


class AugmentSettings(Settings):
    exclude: OperationNames = ()
    """Operations to keep out, such as FlipX,Invert."""
