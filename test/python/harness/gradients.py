"""Programs whose outputs are gradients, with autograd's as their twins."""

from dataclasses import replace

import torch

from harness.dtypes import F32
from harness.program import Program


class Differentiable(Program):
    """Build a function, call `differentiate` on it, and end with `finished`."""

    def _fill(self, *arguments, **options):
        twin = super()._fill(*arguments, **options)
        return twin.requires_grad_(twin.is_floating_point())

    @property
    def sources(self):
        return [*self.inputs.values(), *self.weights.values()]

    def gradient(self, y, x):
        """Of the sum of `y`. It is None if PyTorch sees no path between the two."""
        if not (y.twin.requires_grad and x.twin.requires_grad):
            return None
        [twin] = torch.autograd.grad(y.twin.sum(), x.twin, retain_graph=True, allow_unused=True)
        if twin is None:
            return None
        return self._emit(
            "gradient", f"{y} wrt {x} : ({y.type}, {x.type}) -> {x.type}", twin, x.dtype, [y, x]
        )

    def differentiate(self, name, y, sources):
        """Outputs the gradients of a randomly weighted sum of `y`, so that no two elements are alike."""
        if y.dtype is F32:
            weighted = y * self.input(*y.shape)
            gradients = {f"{name}.{index}": self.gradient(weighted, x) for index, x in enumerate(sources)}
            self.output(**{key: value for key, value in gradients.items() if value is not None})

    def finished(self):
        for values in self.inputs, self.weights:
            values.update({name: replace(value, twin=value.twin.detach()) for name, value in values.items()})
        return self
