"""The options of an optimiser's groups, which a step holds as state and follows from call to call."""

import operator
from collections.abc import Mapping
from typing import Any, NoReturn

import torch
from torch.optim import optimizer as registry

from ferrule.errors import InputError, ModelError
from ferrule.training import names

# These decide which ops and states a step has.
_COMPILED_IN = ("maximize", "nesterov", "amsgrad")
_FOLLOWED = ("lr", "weight_decay", "momentum", "dampening", "betas", "eps", "decoupled_weight_decay")


def numbers_of(group: Mapping[str, Any]) -> dict[str, float]:
    """By the keys of their states. A beta is held as 1 - beta, which keeps its digits in f32."""
    numbers = {key: float(group[key]) for key in _FOLLOWED if key in group and key != "betas"}
    return numbers | {
        f"one_minus_beta{n}": 1 - float(beta) for n, beta in enumerate(group.get("betas", ()), 1)
    }


def check_no_hooks(optimizer: torch.optim.Optimizer) -> None:
    if optimizer._optimizer_step_pre_hooks or optimizer._optimizer_step_post_hooks:
        raise ModelError("a hook on the optimiser's step cannot be compiled")
    if registry._global_optimizer_pre_hooks or registry._global_optimizer_post_hooks:
        raise ModelError("a global hook on every optimiser's step cannot be compiled")


class Follower:
    """Tells what has changed in the optimiser's groups, and refuses what a step cannot follow."""

    def __init__(self, optimizer: torch.optim.Optimizer) -> None:
        self._optimizer, self._state = optimizer, optimizer.state
        self._groups = [{**group, "params": list(group["params"])} for group in optimizer.param_groups]
        self._trained = [[x.requires_grad for x in group["params"]] for group in self._groups]
        self._seen = [numbers_of(group) for group in self._groups]

    @property
    def group_count(self) -> int:
        return len(self._groups)

    def state_names(self) -> list[str]:
        return [names.option(index, key) for index, seen in enumerate(self._seen) for key in seen]

    def check(self) -> None:
        """Raises if a step would no longer do what the optimiser's own does."""
        optimizer = self._optimizer
        check_no_hooks(optimizer)
        if optimizer.state is not self._state:
            _refuse("state has been replaced, as by load_state_dict")
        if len(optimizer.param_groups) != len(self._groups):
            _refuse("number of groups has changed")
        for index, group in enumerate(optimizer.param_groups):
            self._check_same_form(index, group)

    def numbers_changed(self) -> dict[str, float]:
        """The new values by the names of their states, until `accept` is called."""
        changed: dict[str, float] = {}
        for index, (group, seen) in enumerate(zip(self._optimizer.param_groups, self._seen, strict=False)):
            if (numbers := numbers_of(group)) != seen:
                changed |= {names.option(index, key): x for key, x in numbers.items() if x != seen.get(key)}
        return changed

    def accept(self) -> None:
        self._seen = [numbers_of(group) for group in self._optimizer.param_groups[: self.group_count]]

    def note_step(self) -> None:
        """Otherwise a scheduler warns that it runs before the optimiser."""
        self._optimizer._opt_called = True  # type: ignore[attr-defined]

    def _check_same_form(self, index: int, group: Mapping[str, Any]) -> None:
        compiled, parameters = self._groups[index], group["params"]
        if len(parameters) != len(compiled["params"]) or not all(
            map(operator.is_, parameters, compiled["params"])
        ):
            _refuse(f"group {index} has other parameters")
        if [x.requires_grad for x in parameters] != self._trained[index]:
            _refuse(f"group {index} has a parameter that has been frozen or unfrozen")
        for key in _COMPILED_IN:
            if group.get(key) != compiled.get(key):
                _refuse(f"'{key}' has changed")
        if group.get("momentum") and not compiled["momentum"]:
            _refuse("momentum was 0, so the step keeps no velocities")


def _refuse(change: str) -> NoReturn:
    raise InputError(
        f"since the step was compiled, the optimiser's {change}; compile a new step, from a model that has "
        "loaded this one's state_dict()"
    )
