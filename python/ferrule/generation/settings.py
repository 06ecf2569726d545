"""How tokens are chosen. Each setting is a state of the artifact, so changing it compiles nothing."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from ferrule.errors import InputError
from ferrule.net import Array

# It fills the places of `eos_token_id` that are not in use.
NO_TOKEN = -1
MOST_END_TOKENS = 16
_USUAL_NEW_TOKENS = 20

# Options of transformers that are not implemented, with the value beside None at which each does nothing.
_UNSUPPORTED: dict[str, Any] = {
    "bad_words_ids": [],
    "begin_suppress_tokens": [],
    "constraints": None,
    "dola_layers": None,
    "encoder_no_repeat_ngram_size": 0,
    "encoder_repetition_penalty": 1,
    "epsilon_cutoff": 0,
    "eta_cutoff": 0,
    "exponential_decay_length_penalty": None,
    "force_words_ids": None,
    "forced_bos_token_id": None,
    "forced_eos_token_id": None,
    "guidance_scale": 1,
    "max_time": None,
    "no_repeat_ngram_size": 0,
    "num_beam_groups": 1,
    "num_beams": 1,
    "num_return_sequences": 1,
    "penalty_alpha": 0,
    "remove_invalid_values": False,
    "return_dict_in_generate": False,
    "sequence_bias": None,
    "stop_strings": None,
    "suppress_tokens": [],
    "token_healing": False,
    "top_h": None,
    "typical_p": 1,
    "watermarking_config": None,
}


@dataclass(frozen=True)
class Settings:
    """The options of transformers' `GenerationConfig` that are implemented, with its names and defaults."""

    # 0 leaves a length open.
    max_new_tokens: int = 0
    max_length: int = 0
    min_new_tokens: int = 0
    min_length: int = 0
    eos_token_id: tuple[int, ...] = ()
    pad_token_id: int = NO_TOKEN
    repetition_penalty: float = 1.0
    do_sample: bool = False
    temperature: float = 1.0
    top_k: int = 50
    top_p: float = 1.0
    min_p: float = 0.0

    @classmethod
    def of_config(cls, config: Mapping[str, Any]) -> "Settings":
        """A config's other entries, such as its kind of cache, do not change the tokens."""
        known = {name: value for name, value in config.items() if name in _NAMES or name in _UNSUPPORTED}
        try:
            return cls().given({name: value for name, value in known.items() if value is not None})
        except InputError as error:
            raise InputError(f"change the model's generation_config: {error}") from None

    @classmethod
    def of_arrays(cls, arrays: Mapping[str, Array]) -> "Settings":
        values = {name: array.tolist() for name, array in arrays.items()}
        return replace(cls(**values), eos_token_id=tuple(t for t in values["eos_token_id"] if t != NO_TOKEN))

    def arrays(self) -> dict[str, Array]:
        ends = [*self.eos_token_id, *[NO_TOKEN] * (MOST_END_TOKENS - len(self.eos_token_id))]
        values = asdict(self) | {"eos_token_id": ends}
        return {name: np.array(x, np.float32 if isinstance(x, float) else None) for name, x in values.items()}

    def given(self, options: Mapping[str, Any]) -> "Settings":
        """With these options in place of its own. None turns one off, as it does in transformers."""
        for name, value in options.items():
            if name not in _NAMES and name not in _UNSUPPORTED:
                raise InputError(f"there is no option '{name}'; there are {_NAMES}")
            if name in _UNSUPPORTED and value is not None and value != _UNSUPPORTED[name]:
                raise InputError(f"{name}={value!r} is not supported")
        changed = replace(self, **{name: _checked(name, x) for name, x in options.items() if name in _NAMES})
        if changed.do_sample and not changed.temperature:
            raise InputError(
                "sampling needs a temperature above 0; do_sample=False takes the likeliest token"
            )
        return changed

    def new_tokens(self, prompt_length: int, room: int) -> int:
        """The most tokens to add to a prompt. Only a count that nobody chose is cut down to the `room`."""
        if self.max_new_tokens:
            return self.max_new_tokens
        return self.max_length - prompt_length if self.max_length else max(min(_USUAL_NEW_TOKENS, room), 1)


_NAMES = [each.name for each in fields(Settings)]
_OFF = Settings(top_k=0)
_RANGES = {
    "max_new_tokens": (1, math.inf),
    "max_length": (1, math.inf),
    "pad_token_id": (NO_TOKEN, math.inf),
    "repetition_penalty": (np.finfo(np.float32).tiny, math.inf),
    "top_p": (0, 1),
    "min_p": (0, 1),
}


def _checked(name: str, value: Any) -> Any:
    off = getattr(_OFF, name)
    if value is None:
        return off
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(off, bool):
        return bool(value)
    if not isinstance(off, tuple):
        return _number(name, value, type(off))
    tokens = value if isinstance(value, list | tuple) else [value]
    if len(tokens) > MOST_END_TOKENS:
        raise InputError(f"{name} takes at most {MOST_END_TOKENS} tokens, got {len(tokens)}")
    # A negative token is never met, so it is a common way to ask for no end.
    return tuple(_number(name, t, int) for t in tokens if not (isinstance(t, Integral) and int(t) < 0))


def _number(name: str, value: Any, kind: type) -> Any:
    least, most = _RANGES.get(name, (0, math.inf))
    if not (isinstance(value, Integral if kind is int else Real) and least <= kind(value) <= most):
        within = f"of at least {least:g}" if most == math.inf else f"from {least} to {most}"
        raise InputError(f"{name} must be a {'whole ' if kind is int else ''}number {within}, got {value!r}")
    return kind(value)
