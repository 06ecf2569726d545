"""Translates a causal model into one network that both reads a prompt and continues a text."""

from numbers import Integral

import torch
from transformers import PreTrainedModel

from ferrule.errors import InputError, ModelError
from ferrule.from_torch import import_family
from ferrule.from_torch.program import tracing
from ferrule.from_torch.python_state import preserved
from ferrule.generation.decoder import Decoder
from ferrule.generation.layout import LENGTH, OWNER, SHORTEST_PROMPT
from ferrule.generation.settings import Settings
from ferrule.generation.step import Progress, Step
from ferrule.translation.imported import Imported

_USUAL_PROMPT = 32


def import_generator(model: PreTrainedModel, max_length: int, batch: int) -> Imported:
    """The arguments must have passed `check_generator`."""
    settings = Settings.of_config(model.generation_config.to_diff_dict())
    prompt = torch.zeros(batch, min(_USUAL_PROMPT, max_length - 1), dtype=torch.long, device=model.device)
    mask = torch.ones_like(prompt, dtype=torch.bool)
    with tracing(), preserved(model), torch.no_grad():
        few = slice(1), slice(SHORTEST_PROMPT)
        logits, layers = Decoder(model).prefill(prompt[few], mask[few], prompt.new_tensor(0))
    if not layers:
        raise ModelError(f"{type(model).__name__} keeps no keys and values in its cache")
    step = Step(model, Progress(layers, settings, batch, max_length, logits.shape[-1]))
    axes = {1: torch.export.Dim(LENGTH, min=1, max=max_length - 1)}
    # A step's column stops at the end of the cache.
    family = import_family(step, (prompt, mask), (axes, axes), checks_indices=False)
    assert family is not None
    return family.translate({})


def check_generator(model: PreTrainedModel, max_length: int, batch: int) -> None:
    for name, number, least in ("max_length", max_length, SHORTEST_PROMPT + 1), ("batch", batch, 1):
        if not (isinstance(number, Integral) and number >= least):
            raise InputError(f"{name} must be a whole number of at least {least}, got {number!r}")
    name, config = type(model).__name__, model.config.get_text_config()
    if model.config.is_encoder_decoder or not model.can_generate():
        raise InputError(f"{name} is not a causal language model; ferrule.compile() takes its parts")
    kinds = getattr(config, "layer_types", None) or ()
    if not all(kind.endswith("attention") and "linear" not in kind for kind in kinds):
        raise InputError(f"{name} has layers with a state other than keys and values, which is not supported")
    if max_length > (positions := getattr(config, "max_position_embeddings", None) or max_length):
        raise InputError(f"max_length is {max_length}, but {name} has only {positions} positions")
    if hasattr(model, OWNER):
        raise InputError(f"{name} has an attribute named '{OWNER}', which the generator needs for its own")
