"""Cuts a step in two, so that a process group can add up its gradients in between.

Both halves are branches of one network, which is how two graphs share their states on the device. The
dimension `$updates` picks one. At 0, a run takes the gradients, and gives them in flat buckets after the
loss. At 1, it takes the sums of those buckets after the batch, and updates. Each has single elements in
place of the buckets that it does not use.
"""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ferrule.dimensions import Axis, Dimension
from ferrule.net import Builder, DType, Network, Value, branches
from ferrule.net.statement import Branch
from ferrule.training import names
from ferrule.training.update import Plan, Update

_HALF = f"{names.OWN}updates"
# 25 MiB of f32, as in `DistributedDataParallel`.
_BUCKET_ELEMENTS = 25 << 18
# One kernel may read all the tensors of a bucket, and takes an argument for each.
_BUCKET_TENSORS = 32
_VECTOR = 4


class Buckets:
    def __init__(self, plan: Plan) -> None:
        """The last layers come first, as their gradients are the first to be ready."""
        self._plan = plan
        self._sizes = {name: x.numel() for name, x in plan.parameters.items()}
        self._members: list[list[str]] = [[]]
        for name in reversed(self._sizes):
            last = self._members[-1]
            if len(last) == _BUCKET_TENSORS or self._length(last) >= _BUCKET_ELEMENTS:
                self._members.append(last := [])
            last.append(name)
        for members in self._members:  # In this order, as many as possible start on a whole vector.
            members.sort(key=lambda name: -math.gcd(self._sizes[name], _VECTOR))
        self._axes = {
            f"{names.prefix('summed')}{index}": Axis(_HALF, self._length(members) - 1, 1)
            for index, members in enumerate(self._members)
        }

    def fill(self, net: Builder, gradients: Mapping[str, Value]) -> dict[str, Value]:
        """The further outputs of the first half. It also declares the inputs that this half ignores."""
        outputs = {}
        with net.located("optimiser"):
            for index, (port, members) in enumerate(zip(self._axes, self._members, strict=True)):
                net.input(port, [1], DType.f32)
                parts = [net.reshape(net.cast(gradients[name], DType.f32), [-1]) for name in members]
                if padding := self._length(members) - self._count(members):
                    parts.append(net.constant(np.zeros(padding, np.float32)))
                outputs[f"{names.prefix('bucket')}{index}"] = net.concat(parts, 0)
        return outputs

    def with_second_half(self, first: Network) -> Network:
        first = replace(first, branches=tuple(map(self._as_first_half, first.branches)))
        net = Builder({**first.dimensions, _HALF: Dimension(_HALF, 1, 1, 1)}.values())
        patterns = first.branches[0].signature.inputs
        inputs = {port.name: net.input(port.name, patterns[port.name], port.dtype) for port in first.inputs}
        update, gradients = Update(net, self._plan), {}
        with net.located("optimiser"):
            for port, members in zip(self._axes, self._members, strict=True):
                start = 0
                for name in members:
                    flat = net.slice(inputs[port], [start], [self._sizes[name]])
                    gradients[name] = net.reshape(flat, self._plan.parameters[name].shape)
                    start += self._sizes[name]
            update.apply(gradients)
            outputs = {
                port.name: net.constant(np.zeros([1] * len(port.shape)), port.dtype) for port in first.outputs
            }
        return branches([first, net.finish(outputs, update.updates)])

    def _as_first_half(self, branch: Branch) -> Branch:
        old = branch.signature
        signature = replace(
            old,
            inputs={**old.inputs, **{port: (axis,) for port, axis in self._axes.items()}},
            dimensions={**old.dimensions, _HALF: Dimension(_HALF, 0, 0, 0)},
            written={**old.written, _HALF: 0},
        )
        return replace(branch, signature=signature)

    def _length(self, members: list[str]) -> int:
        """In whole vectors. It is never 1, so the length of an input tells the halves apart."""
        return _VECTOR * math.ceil(self._count(members) / _VECTOR)

    def _count(self, members: list[str]) -> int:
        return sum(self._sizes[name] for name in members)
