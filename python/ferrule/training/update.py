"""From the loss to the next values of a step's states: scaling, accumulation, clipping and the optimiser."""

import functools
import math
import operator
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from ferrule.errors import ModelError
from ferrule.from_torch.tensors import describe, to_array
from ferrule.net import Builder, DType, Value
from ferrule.training import names
from ferrule.training.optimizers import Optimizer
from ferrule.training.settings import GROWTH_INTERVAL, LEAST_SCALE, MOST_SCALE, Settings

_LARGEST_F16 = 65504.0
# What `clip_grad_norm_` adds to the norm before it divides by it.
_CLIPPING_EPS = 1e-6


@dataclass(frozen=True)
class Plan:
    """What all the programs and branches of one step agree on, so that they have the same states."""

    settings: Settings
    optimizer: Optimizer
    # By the names of their states.
    parameters: Mapping[str, Tensor]
    buffers: Mapping[str, Tensor]
    # Whether the model's own types take a gradient through f16, as autocast does.
    has_f16_gradients: bool
    # How many ranks add up their gradients between `gradients` and `apply`, if there is a process group.
    rank_count: int | None


class Update:
    """Builds `gradients` and then `apply`, or only one of them in each of two functions.

    With the default settings and no f16, it adds nothing to the optimiser's own ops.
    """

    def __init__(self, net: Builder, plan: Plan) -> None:
        self._net, self._plan, self._settings = net, plan, plan.settings
        self._parameters = {name: self._declare(name, x) for name, x in plan.parameters.items()}
        self._buffers = {name: self._declare(name, x) for name, x in plan.buffers.items()}
        first_scale = plan.settings.first_scale(plan.has_f16_gradients)
        self._scale = None if first_scale is None else self._scalar(names.LOSS_SCALE, first_scale, DType.f32)
        # For `Builder.finish`.
        self.updates: dict[Value, Value] = {}
        # Whether this call updates. None stands for every call.
        self._is_due: Value | None = None

    def gradients(self, loss: Value, written: Mapping[str, Value]) -> dict[str, Value]:
        """Scaled, and summed over the calls since the last update. `written` has the buffers' next values."""
        net = self._net
        for name, value in written.items():
            # For a copy into a whole buffer, the trace gives the source, which may have another type.
            buffer = self._buffers[name]
            with net.located(name):
                self.updates[buffer] = net.broadcast(net.cast(value, buffer.dtype), buffer.shape)
        if self._scale:
            with net.located("loss"):
                loss = net.cast(loss, DType.f32) * self._scale
        slopes = net.gradient(loss, list(self._parameters.values()))
        gradients = dict(zip(self._parameters, slopes, strict=True))
        with net.located("optimiser"):
            if self._scale and self._plan.has_f16_gradients:
                gradients = {name: self._overflowing_as_f16(x) for name, x in gradients.items()}
            if self._settings.accumulate > 1:
                return self._accumulated(gradients)
            if self._plan.rank_count:
                self.updates |= {kept: buffer for buffer, kept in self._kept_buffers().items()}
        return gradients

    def apply(self, gradients: Mapping[str, Value]) -> None:
        """Takes what `gradients` gave, added up over the ranks."""
        with self._net.located("optimiser"):
            factor, is_finite = self._examine(gradients)
            if factor:
                gradients = {name: self._wide(x) * factor for name, x in gradients.items()}
            following = self._plan.optimizer.updates(self._net, self._parameters, gradients)
            self._advance(following | self._averages(following), self._is_due, is_finite)
            if self._scale and is_finite:
                self._advance(self._rescaled(self._scale, is_finite), self._is_due)
                self._restore_buffers(~is_finite & self._is_due if self._is_due else ~is_finite)

    def _overflowing_as_f16(self, gradient: Value) -> Value:
        """A fused reader may get a finite value where one that loads the stored f16 gets an infinity."""
        wide = self._wide(gradient)
        return self._net.select(self._net.compare("gt", self._net.abs(wide), _LARGEST_F16), math.inf, wide)

    def _accumulated(self, gradients: Mapping[str, Value]) -> dict[str, Value]:
        """The first call after an update overwrites the sums, so nothing has to clear them."""
        net, calls = self._net, self._scalar(names.ACCUMULATED, 0, DType.i64)
        is_first = net.compare("eq", calls, 0)
        self._is_due = net.compare("ge", calls + 1, int(self._settings.accumulate))
        self.updates[calls] = net.select(self._is_due, 0, calls + 1)
        for buffer, kept in self._kept_buffers().items():
            self.updates[kept] = net.select(is_first, buffer, kept)
        sums = {}
        for name, gradient in gradients.items():
            state = self._zeros(name, names.GRADIENT_SUM, gradient, DType.f32)
            sums[name] = self.updates[state] = net.select(is_first, 0, state) + self._wide(gradient)
        return sums

    def _examine(self, gradients: Mapping[str, Value]) -> tuple[Value | float | None, Value | None]:
        """The factor that averages, unscales and clips them, and with a loss scale whether all are finite."""
        net, limit = self._net, self._settings.max_grad_norm
        count = int(self._settings.accumulate) * (self._plan.rank_count or 1)
        if not (limit or self._scale):
            return 1 / count if count > 1 else None, None
        squares = (net.reduce("sum", x * x, range(x.rank)) for x in map(self._wide, gradients.values()))
        total = functools.reduce(operator.add, squares)
        factor = 1 / (self._scale * count) if self._scale else net.constant(1 / count, DType.f32)
        if limit:
            norm = net.sqrt(total) * factor
            self._advance({self._scalar(names.GRAD_NORM, 0, DType.f32): norm}, self._is_due)
            if limit < math.inf:
                factor *= net.min(float(limit) / (norm + _CLIPPING_EPS), 1)
        if not self._scale:
            return factor, None
        is_finite = net.compare("lt", total, math.inf)
        # As the factor waits for all gradients, none can be unscaled before it is stored in 16 bits.
        return net.select(is_finite, factor, 0), is_finite

    def _averages(self, following: Mapping[Value, Value]) -> dict[Value, Value]:
        """They are in f32, since a 16-bit average would round its small steps away."""
        if (decay := self._settings.ema_decay) is None:
            return {}
        averages = {}
        for name, parameter in self._parameters.items():
            first = to_array(self._plan.parameters[name])
            average = self._net.state(names.optimizer_state(name, names.EMA), first, DType.f32)
            averages[average] = average + (self._wide(following[parameter]) - average) * (1 - float(decay))
        return averages

    def _rescaled(self, scale: Value, is_finite: Value) -> dict[Value, Value]:
        net, streak = self._net, self._scalar(names.FINITE_STEPS, 0, DType.i64)
        grows = net.compare("ge", streak + 1, GROWTH_INTERVAL)
        following = net.select(is_finite, net.select(grows, scale * 2, scale), scale / 2)
        return {
            scale: net.clamp(following, min=LEAST_SCALE, max=MOST_SCALE),
            streak: net.select(is_finite & ~grows, streak + 1, 0),
        }

    def _restore_buffers(self, is_skipped: Value) -> None:
        """The overflow may have been in the forward pass, and would then stay in a running statistic."""
        kept = self._kept_buffers()
        for buffer in self._buffers.values():
            before = self._next(kept[buffer]) if kept else buffer
            self.updates[buffer] = self._net.select(is_skipped, before, self._next(buffer))

    def _kept_buffers(self) -> dict[Value, Value]:
        """The states that hold each buffer as of the last update, if a later launch may have to go back."""
        if not self._scale or (self._settings.accumulate == 1 and not self._plan.rank_count):
            return {}
        return {x: self._zeros(name, names.AT_LAST_UPDATE, x, x.dtype) for name, x in self._buffers.items()}

    def _advance(self, following: Mapping[Value, Value], *conditions: Value | None) -> None:
        """Gives the states these values if all conditions hold, and else leaves them alone.

        A select updates a state in place. A `net.if` would copy it in and out, whichever way it went.
        """
        if given := [condition for condition in conditions if condition]:
            holds = functools.reduce(operator.and_, given)
            following = {state: self._net.select(holds, value, state) for state, value in following.items()}
        self.updates |= following

    def _next(self, state: Value) -> Value:
        return self.updates.get(state, state)

    def _wide(self, x: Value) -> Value:
        return self._net.cast(x, DType.f32)

    def _scalar(self, name: str, first: float, dtype: DType) -> Value:
        return self._net.state(name, first, dtype, starts=True)

    def _zeros(self, name: str, key: str, like: Value, dtype: DType) -> Value:
        zeros = np.zeros([*map(int, like.shape)], dtype.numpy)
        return self._net.state(names.optimizer_state(name, key), zeros, dtype, starts=True)

    def _declare(self, name: str, tensor: Tensor) -> Value:
        try:
            with self._net.located(name):
                return self._net.state(name, to_array(tensor), describe(tensor)[1])
        except ModelError as error:
            raise ModelError(f"'{name}' cannot be trained or updated: {error}") from None
