"""`PolicyTransform`: a policy as a torchvision transform."""

from typing import Any

from PIL.Image import Image
from torchvision import tv_tensors
from torchvision.transforms import v2

from faa.augment.baselines import resolve
from faa.augment.class_labels import labels_in
from faa.augment.inputs import Part, Path, Sample, replaced
from faa.augment.pixels import augmented, augmented_picture
from faa.augment.program import Program
from faa.augment.settings import PolicyLike
from faa.augment.tv_targets import moved, size_of
from faa.errors import InputError


class PolicyTransform(v2.Transform):
    """Apply a policy, given as a path, the name of a shipped policy or a baseline, or a `Policy`.

    Takes a PIL image, an array (H, W, C), or a tensor (C, H, W) or (N, C, H, W) on any device, in uint8 or as floats
    from 0 to 1, and returns the same kind. Every image of a batch draws for itself, from torch's random state.

    torchvision's `Mask`, `BoundingBoxes` and `KeyPoints` move with their image, and a `Video`'s frames share one draw.
    Where a policy fills a border with grey, a mask gets `mask_fill`.

    `strength`, from 0 to 1, multiplies the probabilities in a policy's sub-policies. Its flips stay as they are.

    If the policy has limits for its `classes`, pass a label beside the image, as an index into those or a name.
    Without one, an image gets only what is safe for every class.
    """

    def __init__(self, policy: PolicyLike, *, strength: float = 1, mask_fill: int = 0) -> None:
        super().__init__()
        augmentation = resolve(policy)
        if not 0 <= strength <= 1:
            raise InputError(f"strength runs from 0 to 1, and {strength} is not in that range.")
        if strength != 1 and not augmentation.policy:
            raise InputError(f"The {augmentation.name} baseline has no strength to set. Drop it, or pass a policy.")
        self.policy = augmentation.name
        self.mask_fill = mask_fill
        self.program = augmentation.at_strength(strength).program
        has_limits = augmentation.policy and augmentation.policy.common_limits()
        self._classes = list(augmentation.policy.classes) if augmentation.policy and has_limits else []
        self.program.load_kernels()  # or else a DataLoader's forked workers each would, in every epoch

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.program.load_kernels()

    def forward(self, *inputs: Any) -> Any:
        if len(inputs) == 1 and isinstance(inputs[0], Image):  # the usual case needs no sorting of inputs
            return augmented_picture(self.program, inputs[0], self.program.draw(1))
        given = inputs[0] if len(inputs) == 1 else inputs
        sample = Sample.sorted_out(given)
        program = self._program_for(sample)
        labels = labels_in(sample, self._classes)
        uniforms = program.draw(len(labels))

        def rows_of(part: Part) -> slice:
            return slice(None) if part.row is None else slice(part.row, part.row + 1)

        results: dict[Path, Any] = {}
        for part in sample.images:
            results[part.path] = augmented(program, part.value, uniforms[rows_of(part)], labels[rows_of(part)])
        for part in sample.targets:
            geometries = program.geometries(uniforms[rows_of(part)], *size_of(part.value))
            results[part.path] = moved(part.value, geometries, self.mask_fill)
        return replaced(given, results)

    def _program_for(self, sample: Sample) -> Program:
        if sample.targets or isinstance(sample.images[0].value, tv_tensors.Video):
            has_objects = any(not isinstance(part.value, tv_tensors.Mask) for part in sample.targets)
            return self.program.for_targets(has_objects)
        return self.program
