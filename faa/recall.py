"""`--recall`, and `--normal` with `--catch`: two ways to ask for a recall target."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from faa.errors import InputError
from faa.settings import NOT_IDENTITY, Settings

DEFAULT_CATCH = 0.95


@dataclass(frozen=True)
class RecallTarget:
    """The share of the positive images that a threshold on the logit of `label` should find."""

    label: str
    share: float
    is_normal: bool = False  # then the positives are all other classes' images, and else those of `label`

    @property
    def positives(self) -> str:
        return f"the classes other than {self.label}" if self.is_normal else self.label

    @property
    def flags(self) -> str:
        if self.is_normal:
            return f"--normal {self.label} --catch {self.share:g}"
        return f"--recall {self.label}={self.share:g}"


def _as_name(name: Any) -> Any:
    """Convert to text, since classes from Python are often numbers."""
    return name if name is None else str(name)


def _check_share(share: float) -> float:
    if not 0 < share < 1:
        raise ValueError("give a share above 0 and below 1, such as 0.95")
    return share


def _parse_recall(given: Any) -> Any:
    """Parse CLASS=SHARE. A class's name may itself hold an equals sign."""
    if given is None:
        return None
    try:
        texts = [given] if isinstance(given, str) else given
        pairs = given.items() if isinstance(given, Mapping) else [text.rsplit("=", 1) for text in texts]
        shares = [(str(label), float(share)) for label, share in pairs]
    except ValueError, TypeError, AttributeError:
        raise ValueError("write CLASS=SHARE, such as crack=0.9") from None
    if len(shares) != 1:
        raise ValueError("a threshold is for one class. To find all classes but one, pass --normal and --catch")
    return {label: _check_share(share) for label, share in shares}


class RecallSettings(Settings):
    panel = "Recall target"

    recall: Annotated[Mapping[str, float] | list[str] | str | None, BeforeValidator(_parse_recall), NOT_IDENTITY] = None
    """CLASS=SHARE, such as crack=0.9: find this share of that class, by a threshold set on validation images."""
    normal: Annotated[str | None, BeforeValidator(_as_name), NOT_IDENTITY] = None
    """The class that needs no attention, such as good parts. The recall target is then for all others together."""
    catch: Annotated[Annotated[float, AfterValidator(_check_share)] | None, NOT_IDENTITY] = None
    """The share of the other classes' images that must not be called normal. By default 0.95."""

    def recall_target(self, stored: RecallTarget | None = None) -> RecallTarget | None:
        """Return the target that is asked for. `--catch` alone changes the share of a run's `stored` one."""
        if isinstance(self.recall, Mapping):
            return RecallTarget(*next(iter(self.recall.items())))
        if self.normal is not None:
            return RecallTarget(self.normal, self.catch or DEFAULT_CATCH, is_normal=True)
        if self.catch and stored and stored.is_normal:
            return RecallTarget(stored.label, self.catch, is_normal=True)
        if self.catch not in (None, DEFAULT_CATCH):
            raise InputError("--catch is the share of images that aren't normal. Name the class that is, as --normal.")
        return None

    @model_validator(mode="after")
    def _one_target(self) -> Self:
        if self.recall and (self.normal is not None or self.catch):
            raise ValueError("A model has one threshold. Pass either --recall, or --normal and --catch.")
        return self
