"""Programs whose outputs are gradients, with autograd's as their twins."""

from harness.dtypes import F32
from harness.program import Program


class Differentiable(Program):
    """Autograd follows every float input and weight."""

    def _fill(self, *arguments, **options):
        twin = super()._fill(*arguments, **options)
        return twin.requires_grad_(twin.is_floating_point())

    @property
    def sources(self):
        return [*self.inputs.values(), *self.weights.values()]

    def differentiate(self, name, y, sources):
        """Outputs the gradients of a randomly weighted sum of `y`, so that no two elements are alike."""
        if y.dtype is F32:
            weighted = y * self.input(*y.shape)
            gradients = {f"{name}.{index}": self.gradient(weighted, x) for index, x in enumerate(sources)}
            self.output(**{key: value for key, value in gradients.items() if value is not None})
