"""A policy: what happens to an image, and how likely it is. Checked when it is built."""

from collections.abc import Collection
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from faa.augment.crop_names import Crop
from faa.augment.kernels.parameters import Fill
from faa.augment.operation_names import FLIPS_AND_TURNS, canonical_name
from faa.augment.operations import OPERATIONS, Sign
from faa.augment.uses import uses_of
from faa.notebook import render

_DEEPEST = 200
_HTML = """
<b>Policy</b> of {{ policy.sub_policies | length }} sub-policies
{%- if policy.common_limits() %}, with less {{ policy.common_limits() | join(", ") }} for some classes{% endif %}
<table><tr><th>Operation</th><th colspan="2">Per 100 images</th><th colspan="2">Mean magnitude</th></tr>
{% for use in uses %}<tr><td>{{ use.op }}</td>
<td>{{ "%.1f" | format(100 * use.rate) }}</td>
<td><div style="height: .8em; background: #2a76b5; width: {{ 10 * use.rate / uses[0].rate }}em"></div></td>
<td>{{ "%.2f" | format(use.mean) if use.mean else "" }}</td>
<td><div style="height: .8em; background: #e58324; width: {{ 10 * (use.mean or 0) }}em"></div></td></tr>
{% endfor %}</table>
"""
OperationName = Annotated[str, AfterValidator(canonical_name)]
Fraction = Annotated[float, Field(ge=0, le=1, allow_inf_nan=False, strict=True)]


class Step(BaseModel):
    """Apply `op` with probability `p`. An operation with two directions draws one, unless `sign` fixes it."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    op: OperationName
    p: Fraction
    magnitude: Fraction
    sign: Sign | None = None

    @model_validator(mode="after")
    def _sign_needs_two_directions(self) -> Self:
        if self.sign and not OPERATIONS[self.op].signed:
            raise ValueError(f'{self.op} has only one direction; remove "sign"')
        return self

    @classmethod
    def from_level(cls, op: str, p: float, level: float) -> Self:
        """Build a step from the paper's scale, on which "no change" is level 0, 0.5 or 1 depending on `op`."""
        convert = OPERATIONS[op].from_level
        if convert is None:
            raise ValueError(
                f"{op} is not one of the paper's operations, so it has no level; use the faa-policy format"
            )
        magnitude, sign = convert(level)
        return cls(op=op, p=p, magnitude=magnitude, sign=sign)


SubPolicy = Annotated[tuple[Step, ...], Field(max_length=100)]  # a program's table is as wide as the longest one
Limits = dict[OperationName, Fraction]  # one class's largest magnitudes; 0 keeps an operation away from it

# Flips and turns, at the probabilities that make all of their outcomes equally likely.
SYMMETRIES = {op: Step(op=op, p=p, magnitude=0) for op, p in zip(FLIPS_AND_TURNS, (0.5, 0.5, 0.75), strict=True)}


def _check_nesting(provenance: dict[str, Any]) -> dict[str, Any]:
    """Refuse provenance that is nested too deeply to be copied or written."""
    level: list[Any] = [provenance]
    for _ in range(_DEEPEST):
        containers = (value.values() if isinstance(value, dict) else value for value in level)
        level = [item for items in containers for item in items if isinstance(item, dict | list | tuple)]
    if level:
        raise ValueError(f"nested more than {_DEEPEST} levels deep; flatten or remove it")
    return provenance


class Policy(BaseModel):
    """Every image goes through `always`, and then through one of the sub-policies, within its class's limits."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    format: Literal["faa-policy"] = "faa-policy"
    version: Literal[1, 2, 3] = 1  # raised to the first that can hold the policy
    fill: Fill = "grey"
    crop: Crop = "crop"
    strength: Literal["adaptive"] | None = None  # see faa/training/strength.py
    full_strength_epochs: Annotated[int, Field(ge=1, le=10**6, strict=True)] | None = None
    always: SubPolicy = ()
    classes: Annotated[dict[str, Limits], Field(max_length=100_000)] = {}  # in the order of their labels
    sub_policies: tuple[SubPolicy, ...]
    provenance: Annotated[dict[str, Any], AfterValidator(_check_nesting)] = {}

    @model_validator(mode="after")
    def _state_the_version(self) -> Self:
        operations = (OPERATIONS[step.op].version for steps in (self.always, *self.sub_policies) for step in steps)
        has_new_keys = self.classes or self.crop != "crop" or self.full_strength_epochs
        needed = 3 if self.strength else 2 if has_new_keys else max(operations, default=1)
        vars(self)["version"] = max(self.version, needed)
        return self

    @model_validator(mode="after")
    def _has_one_strength(self) -> Self:
        if self.strength and self.full_strength_epochs:
            raise ValueError('"strength" and "full_strength_epochs" both set the strength; remove one')
        return self

    def __repr_args__(self) -> list[tuple[str, Any]]:
        """Show the number of sub-policies in place of all of them."""
        always = [step.op for step in self.always]
        return [("sub_policies", len(self.sub_policies)), ("always", always), ("fill", self.fill)]

    def _repr_html_(self) -> str:
        steps = [(step.op, step.p, step.magnitude) for step in self.always]
        steps += [
            (step.op, step.p / len(self.sub_policies), step.magnitude) for row in self.sub_policies for step in row
        ]
        acting = (step for step in steps if step[2] or not OPERATIONS[step[0]].limit)
        return render(_HTML, policy=self, uses=uses_of(acting))

    @property
    def is_adaptive(self) -> bool:
        """Whether it has sub-policies that a training scales as it goes."""
        return self.strength == "adaptive" and bool(self.sub_policies)

    def common_limits(self) -> Limits:
        """Return the lowest limit of each operation, which is safe for all classes."""
        common: Limits = {}
        for limits in self.classes.values():
            common |= {op: min(limit, common.get(op, 1)) for op, limit in limits.items()}
        return common

    def only_symmetries(self) -> Self:
        """Return the policy without its sub-policies, in a form that may equal a baseline."""
        used = {step.op for step in self.always}
        classes = {name: {op: limits[op] for op in used & set(limits)} for name, limits in self.classes.items()}
        fill = "grey" if used <= {"FlipX", "FlipY"} else self.fill
        return type(self)(fill=fill, crop=self.crop, always=self.always, classes=classes, sub_policies=())

    def without(self, excluded: Collection[str]) -> Self:
        """Return this policy less every step of the named operations."""

        def kept(steps: SubPolicy) -> SubPolicy:
            return tuple(step for step in steps if step.op not in excluded)

        crop = "crop" if self.crop == "shift-cutout" and "Cutout" in excluded else self.crop
        return self.model_copy(
            update={"always": kept(self.always), "sub_policies": tuple(map(kept, self.sub_policies)), "crop": crop}
        )
