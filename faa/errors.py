"""The two ways in which faa fails on purpose."""

ONLY_CLASSIFIERS = (
    "faa trains only classifiers, with one class for each image. For any other target, search a policy, and put it "
    "into your own training loop with PolicyTransform."
)


class InputError(ValueError):
    """A flag, file or image that can't be used. The message names it and says what to do; commands exit 2."""


class RunError(RuntimeError):
    """Work that started and could not finish, such as a training whose loss turned NaN; commands exit 1."""
