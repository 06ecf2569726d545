"""Traces a step's objective, at once and again much later, as it was when the step was compiled."""

import contextlib
import hashlib
from collections.abc import Iterator

import torch
from torch import Tensor
from torch.export import ExportedProgram

from ferrule.from_torch.ops import TRANSLATORS
from ferrule.from_torch.program import TRACING, Arguments, functional_program
from ferrule.from_torch.sharing import find_owner
from ferrule.from_torch.updates import Effects
from ferrule.training.objective import Objective
from ferrule.training.ops import FOR_TRAINING
from ferrule.training.tracing import marking_checkpoints, traceable_momenta

TRANSLATED = TRANSLATORS | FOR_TRAINING


class Tracer:
    def __init__(self, objective: Objective) -> None:
        self._objective = objective
        self._modes = [(module, module.training) for module in objective.modules()]
        self._autocasts = {device: _autocast_of(device) for device in ("cpu", "cuda")}

    @contextlib.contextmanager
    def surroundings(self) -> Iterator[None]:
        """A training loop may have called `eval()` since, or have entered or left an autocast."""
        with TRACING, torch.inference_mode(False), torch.enable_grad(), contextlib.ExitStack() as stack:
            for module, is_training in self._modes:
                stack.callback(setattr, module, "training", module.training)
                module.training = is_training
            for device, (dtype, is_enabled) in self._autocasts.items():
                if _autocast_of(device) != (dtype, is_enabled):
                    stack.enter_context(torch.autocast(device, dtype, is_enabled))
            with traceable_momenta(self._objective), marking_checkpoints():
                yield

    def trace(self, examples: Arguments) -> ExportedProgram:
        with self.surroundings():
            return functional_program(self._objective, examples, TRANSLATED, is_training=True)


def _autocast_of(device: str) -> tuple[torch.dtype, bool]:
    return torch.get_autocast_dtype(device), torch.is_autocast_enabled(device)


def fingerprint(program: ExportedProgram) -> bytes:
    """It is equal for two programs that differ at most in the values of their weights and states."""
    digest, changed = hashlib.blake2b(str(program.graph).encode()), Effects.of(program).tensors
    for path, x in program.constants.items():
        has_elements = isinstance(x, Tensor) and x.layout is torch.strided and not x.is_meta
        if has_elements and path not in changed and not find_owner(x, program.state_dict):
            dense = torch.empty(x.shape, dtype=x.dtype, device="cpu").copy_(x.detach())
            digest.update(dense.view(-1).view(torch.uint8).numpy().data)
    return digest.digest()
