"""Turns a batch into a file of a model's inputs, with the checks and the conversions of a call."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ferrule.dimensions import Dimension, Pattern, Sizes, checked_sizes, shape_at
from ferrule.errors import InputError
from ferrule.net import Array, Port
from ferrule.ports.calling import in_order
from ferrule.ports.shapes import PortShapes
from ferrule.ports.views import View
from ferrule.quantization.batches import Batch
from ferrule.storage.scratch import Scratch
from ferrule.storage.tensor_files import write_tensors
from ferrule.storage.tensors import Tensor, as_tensor, to_stored
from ferrule.translation.family import Family
from ferrule.translation.imported import Flatten, Imported


@dataclass(frozen=True)
class Inputs:
    """What a model takes, as its caller sees it."""

    views: Mapping[str, View]
    patterns: Mapping[str, Pattern]
    dimensions: Mapping[str, Dimension]
    flatten: Flatten | None = None
    # For a variant of a dynamic model, the sizes of the dimensions that do not vary in it.
    fixed: Sizes = field(default_factory=dict)

    @classmethod
    def of_imported(cls, source: Imported) -> "Inputs":
        network = source.network
        views = {p.name: View.of("input", p, source.input_orders.get(p.name, ())) for p in network.inputs}
        stored = network.branches[0].signature.inputs
        patterns = {name: view.arrange(stored[name]) for name, view in views.items()}
        return cls(views, patterns, network.dimensions, source.flatten)

    @classmethod
    def of_variant(cls, source: Imported, family: Family, fixed: Sizes) -> "Inputs":
        """It takes all that the family does."""
        own = cls.of_imported(source)
        patterns = dict(zip(own.views, family.patterns, strict=True))
        return replace(own, patterns=patterns, dimensions=family.dimensions, fixed=fixed)

    @classmethod
    def of_info(cls, info: Mapping[str, Any]) -> "Inputs":
        """From what `ferrule inspect --json` prints of a `.mlir` model."""
        shapes = PortShapes(info)
        ports = shapes.at_defaults().inputs
        views = {name: View.of("input", port) for name, port in ports.items()}
        return cls(views, {name: shapes.pattern(name) for name in views}, shapes.dimensions)

    def file_of(self, batch: Batch) -> Scratch:
        try:
            values = in_order(self.views, self.flatten, batch.args, batch.kwargs)
            given = {n: as_tensor(f"input '{n}'", x) for n, x in zip(self.views, values, strict=True)}
            shapes = {name: tensor.shape for name, tensor in given.items()}
            sizes = {**checked_sizes(self.dimensions, self.patterns, shapes), **self.fixed}
            stored = [self._stored(name, tensor, sizes) for name, tensor in given.items()]
        except InputError as error:
            raise InputError(f"{batch.name}: {error}") from None
        return write_tensors(Scratch(), stored)

    def _stored(self, name: str, tensor: Tensor, sizes: Sizes) -> tuple[Port, Array]:
        view, shape = self.views[name], shape_at(self.patterns[name], sizes)
        port = replace(view.port, shape=tuple(shape[axis] for axis in view.order) or shape)
        return port, to_stored(view.resized(port).to_port(_cut_or_repeated(name, tensor, shape)), port.dtype)


def _cut_or_repeated(name: str, tensor: Tensor, shape: Sequence[int]) -> Tensor:
    """A variant runs at its own sizes only, and the ranges of its activations hardly depend on those."""
    for axis, (has, needs) in enumerate(zip(tensor.shape, shape, strict=True)):
        if has == needs:
            continue
        if not has:
            raise InputError(f"input '{name}' is empty, so it cannot calibrate the shape {list(shape)}")
        tensor = tensor[(*[slice(None)] * axis, [index % has for index in range(needs)])]
    return tensor
