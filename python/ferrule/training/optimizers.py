"""PyTorch's optimisers as `net` ops. They compute in f32, whatever a parameter's type."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ferrule.errors import InputError, ModelError
from ferrule.from_torch.tensors import to_array
from ferrule.net import Builder, DType, Value
from ferrule.training import names
from ferrule.training.options import check_no_hooks, numbers_of


class Group:
    """The updates of one parameter group. Work on scalars is shared between its parameters."""

    def __init__(self, builder: Builder, index: int, options: Mapping[str, Any]) -> None:
        self.updates: dict[Value, Value] = {}
        self._net, self._options = builder, options
        self._numbers = {
            key: builder.state(names.option(index, key), number, DType.f32, starts=True)
            for key, number in numbers_of(options).items()
        }
        self._rate, self._decay = self._numbers["lr"], self._numbers["weight_decay"]
        self._counters: dict[int, Value] = {}

    def update(self, name: str, parameter: Value, gradient: Value, state: Mapping[str, Any]) -> None:
        """`state` is what the PyTorch optimiser already holds for the parameter."""
        gradient = self._net.cast(-gradient if self._options["maximize"] else gradient, DType.f32)
        moments = _Moments(name, parameter, state, self.updates)
        following = self._following(self._net.cast(parameter, DType.f32), gradient, moments)
        self.updates[parameter] = self._net.cast(following, parameter.dtype)

    def _following(self, parameter: Value, gradient: Value, moments: "_Moments") -> Value:
        raise NotImplementedError

    def _step_number(self, name: str, taken: int) -> Value:
        """This step's number, from 1. Parameters that have taken as many share the first one's counter."""
        if taken not in self._counters:
            counter = self._net.state(names.optimizer_state(name, "step"), taken, DType.i64, starts=True)
            self.updates[counter] = counter + 1
            self._counters[taken] = self._net.cast(self.updates[counter], DType.f32)
        return self._counters[taken]


class _Moments:
    """The tensors that an optimiser keeps for one parameter, under PyTorch's keys."""

    def __init__(self, name: str, like: Value, held: Mapping[str, Any], updates: dict[Value, Value]) -> None:
        self.name, self.held = name, held
        self._like, self._updates = like, updates

    def __getitem__(self, key: str) -> Value:
        return self._like.builder.cast(self._state(key), DType.f32)

    def __setitem__(self, key: str, value: Value) -> None:
        self._updates[self._state(key)] = self._like.builder.cast(value, self._like.dtype)

    def _state(self, key: str) -> Value:
        held: Tensor | None = self.held.get(key)
        array = np.zeros(self._like.shape, np.float32) if held is None else to_array(held.to_dense())
        if array.shape != self._like.shape:
            raise ModelError(f"the optimiser's {key} for '{self.name}' has the shape {list(array.shape)}")
        name = names.optimizer_state(self.name, key)
        return self._like.builder.state(name, array, self._like.dtype, starts=held is None)


class _Sgd(Group):
    def _following(self, parameter: Value, gradient: Value, moments: _Moments) -> Value:
        gradient += parameter * self._decay
        if not self._options["momentum"]:
            return parameter - gradient * self._rate
        net, momentum, before = self._net, self._numbers["momentum"], moments["momentum_buffer"]
        # The first step takes the whole gradient.
        number = self._step_number(moments.name, int(moments.held.get("momentum_buffer") is not None))
        share = net.select(net.compare("eq", number, 1), 1, 1 - self._numbers["dampening"])
        velocity = before * momentum + gradient * share
        direction = gradient + velocity * momentum if self._options["nesterov"] else velocity
        # While a scheduler holds the momentum at 0, PyTorch leaves the velocity alone.
        rests = net.compare("eq", momentum, 0)
        moments["momentum_buffer"] = net.select(rests, before, velocity)
        return parameter - net.select(rests, gradient, direction) * self._rate


class _Adam(Group):
    def __init__(self, builder: Builder, index: int, options: Mapping[str, Any]) -> None:
        super().__init__(builder, index, options)
        self._shares = [self._numbers[f"one_minus_beta{number}"] for number in (1, 2)]
        # This state is what tells a checkpoint of Adam from one of AdamW.
        decoupled = self._decay * self._numbers["decoupled_weight_decay"]
        self._kept, self._coupled = 1 - self._rate * decoupled, self._decay - decoupled
        self._corrections: dict[int, tuple[Value, Value]] = {}

    def _following(self, parameter: Value, gradient: Value, moments: _Moments) -> Value:
        gradient += parameter * self._coupled
        (first, second), mean = self._shares, moments["exp_avg"]
        moments["exp_avg"] = mean = mean + (gradient - mean) * first
        moments["exp_avg_sq"] = square = moments["exp_avg_sq"] * (1 - second) + gradient * second * gradient
        if self._options["amsgrad"]:
            moments["max_exp_avg_sq"] = square = self._net.max(moments["max_exp_avg_sq"], square)
        size, gain = self._corrected(moments.name, moments.held["step"])
        return parameter * self._kept - mean * size / (self._net.sqrt(square) * gain + self._numbers["eps"])

    def _corrected(self, name: str, taken: int) -> tuple[Value, Value]:
        """The step's size and the factor of the root, which undo the moments' bias towards 0."""
        if taken not in self._corrections:
            net, number = self._net, self._step_number(name, taken)
            # In f32, 1 - beta ** number would cancel.
            first, second = (-net.expm1(number * net.log1p(-share)) for share in self._shares)
            self._corrections[taken] = (self._rate / first, net.rsqrt(second))
        return self._corrections[taken]


_GROUPS: dict[type, type[Group]] = {torch.optim.SGD: _Sgd, torch.optim.Adam: _Adam, torch.optim.AdamW: _Adam}


class Optimizer:
    """A PyTorch optimiser as it is now, since a step may build further programs after it has changed."""

    def __init__(self, optimizer: torch.optim.Optimizer, named: Mapping[str, Tensor]) -> None:
        """Refuses an optimiser whose `step` may do anything else, as that of a subclass may."""
        if type(optimizer) not in _GROUPS:
            raise ModelError(
                f"the optimiser must be torch.optim.SGD, Adam or AdamW, got {type(optimizer).__name__}"
            )
        check_no_hooks(optimizer)
        self._make_group, self._members = _GROUPS[type(optimizer)], _name_groups(optimizer, named)
        self._options = [dict(group) for group in optimizer.param_groups]
        self.names = [name for members in self._members for name in members]
        held = {name: optimizer.state.get(named[name], {}) for name in self.names}
        self._held = {name: {**state, "step": int(state.get("step", 0))} for name, state in held.items()}

    def updates(
        self, builder: Builder, parameters: Mapping[str, Value], gradients: Mapping[str, Value]
    ) -> dict[Value, Value]:
        """The next values of the parameters that have a gradient, and of the state that is kept for them."""
        updates: dict[Value, Value] = {}
        for index, (members, options) in enumerate(zip(self._members, self._options, strict=True)):
            group = self._make_group(builder, index, options)
            for name in filter(gradients.__contains__, members):
                group.update(name, parameters[name], gradients[name], self._held[name])
            updates |= group.updates
        return updates


def _name_groups(optimizer: torch.optim.Optimizer, named: Mapping[str, Tensor]) -> list[list[str]]:
    name_by_id = {id(tensor): name for name, tensor in named.items()}
    listed = [id(parameter) for group in optimizer.param_groups for parameter in group["params"]]
    if strangers := set(listed) - name_by_id.keys():
        raise InputError(
            f"{len(strangers)} of the optimiser's parameters are in neither the model nor the loss"
        )
    if len(set(listed)) < len(listed):
        raise InputError("the optimiser lists a parameter twice")
    return [[name_by_id[id(parameter)] for parameter in group["params"]] for group in optimizer.param_groups]
