"""Drives a generator's artifact. It needs neither PyTorch nor transformers."""

import os
import sys
from dataclasses import fields
from typing import Any

import numpy as np

from ferrule.compiler.artifact import Artifact
from ferrule.composites.randomness import GENERATOR
from ferrule.errors import InputError
from ferrule.execution.compiled import CompiledModel
from ferrule.generation.layout import VOCABULARY, padded_prompts, state_name
from ferrule.generation.settings import NO_TOKEN, Settings
from ferrule.net import Array
from ferrule.storage.tensors import Tensor, as_tensor, is_torch, place_of

_TOKENS = state_name("tokens")
# The host launches some steps before it asks whether the text has ended, so that the GPU need not wait. It
# takes this many, or this share of those so far, which bounds the work that is done in vain.
_FEWEST_AHEAD, _SHARE_AHEAD = 4, 1 / 32


def is_generator(artifact: Artifact) -> bool:
    return {_TOKENS, state_name(VOCABULARY)} <= artifact.states


class TextGenerator(CompiledModel):
    """What `ferrule.compile_generator` returns. As a model, it is one step of `generate`."""

    def _start(self) -> None:
        super()._start()
        first = self._artifact.first_states()
        self.batch, self.max_length = first[_TOKENS].shape
        self._vocabulary = int(first[state_name(VOCABULARY)])
        self._defaults = Settings.of_arrays({f.name: first[state_name(f.name)] for f in fields(Settings)})

    def generate(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        *,
        streamer: Any = None,
        **options: Any,
    ) -> Tensor:
        """The prompts with their new tokens, as transformers returns them.

        Args:
            input_ids: The prompts, as [batch, length] integers.
            attention_mask: 0 at the padding, which belongs on the left.
            streamer: Its `put` gets the prompts and then each step's tokens, and its `end` follows.
            options: Those of transformers that `Settings` lists, such as `max_new_tokens` or `do_sample`.
        """
        settings = self._defaults.given(options)
        prompts = self._checked_prompts(input_ids)
        mask = _checked_mask(attention_mask, prompts, settings)
        rows, length = prompts.shape
        count = settings.new_tokens(length, self.max_length - length)
        if count < 1:
            raise InputError(f"a prompt of {length} tokens is not below max_length={settings.max_length}")
        if length + count > self.max_length:
            raise InputError(
                f"{length} tokens and {count} new ones exceed the max_length of {self.max_length} that the "
                "generator was compiled for"
            )
        place = place_of([input_ids])
        with self._lock:
            self._apply(settings)
            listener = _Listener(streamer, rows, on_torch=place is not None)
            listener.put(prompts)
            first = self(*padded_prompts(prompts, mask, self.batch))
            steps = self._continue(first, count, settings, listener)
            text = self._executor.get_weights([_TOKENS])[_TOKENS][:rows, : length + steps]
        listener.end()
        ends = np.isin(text[:, length:], settings.eos_token_id)
        if ends.any(1).all():
            text = text[:, : length + ends.argmax(1).max() + 1]
        return text.copy() if place is None else sys.modules["torch"].tensor(text, device=place)

    def save(self, path: str | os.PathLike[str]) -> None:
        """The file holds nothing of the texts so far, and the settings that the generator started with."""
        with self._lock:
            self._store_weights({n: x for n, x in self._artifact.first_states().items() if n != GENERATOR})
            super().save(path)

    def _checked_prompts(self, input_ids: Tensor) -> Array:
        prompts = _on_host("input_ids", input_ids)
        if prompts.dtype.kind not in "iu" or prompts.ndim != 2 or not prompts.size:
            raise InputError(
                f"input_ids must be integers [batch, length], got {prompts.dtype}{[*prompts.shape]}"
            )
        if len(prompts) > self.batch:
            raise InputError(f"there are {len(prompts)} prompts, but the generator has batch={self.batch}")
        if outside := prompts[(prompts < 0) | (prompts >= self._vocabulary)].tolist():
            raise InputError(f"the token {outside[0]} is outside the vocabulary of {self._vocabulary}")
        return prompts.astype(np.int64)

    def _apply(self, settings: Settings) -> None:
        self._store_weights({state_name(name): array for name, array in settings.arrays().items()})

    def _continue(
        self, first: tuple[Array, Array], count: int, settings: Settings, listener: "_Listener"
    ) -> int:
        """Says how many tokens there are with the first. It may go on a little after the end."""
        (token, finished), done = first, 1
        self.set_input(np.zeros((self.batch, 1), np.int64), np.zeros((self.batch, 1), bool))
        listener.put(token)
        while done < count and not finished[: listener.rows].all():
            ahead = max(_FEWEST_AHEAD, int(done * _SHARE_AHEAD)) if settings.eos_token_id else count
            for _ in range(steps := 1 if listener else min(ahead, count - done)):
                self.replay()
            done, finished = done + steps, self.get_output(1)
            if listener:
                listener.put(self.get_output(0))
        return done


class _Listener:
    """A streamer of transformers, or none. It gets tensors of the prompts' kind, on the host."""

    def __init__(self, streamer: Any, rows: int, on_torch: bool) -> None:
        self._streamer, self.rows, self._on_torch = streamer, rows, on_torch

    def __bool__(self) -> bool:
        return self._streamer is not None

    def put(self, tokens: Array) -> None:
        if self:
            own = tokens[: self.rows]
            self._streamer.put(sys.modules["torch"].tensor(own) if self._on_torch else own)

    def end(self) -> None:
        if self:
            self._streamer.end()


def _on_host(name: str, value: Tensor) -> Array:
    tensor = as_tensor(name, value)
    return np.asarray(tensor.tolist() if is_torch(tensor) else tensor)


def _checked_mask(given: Tensor | None, prompts: Array, settings: Settings) -> Array:
    """Without one, transformers hides the pad token, unless that is an end token too."""
    if given is not None:
        mask = _on_host("attention_mask", given).astype(bool)
    else:
        mask = prompts != (
            NO_TOKEN if settings.pad_token_id in settings.eos_token_id else settings.pad_token_id
        )
    if mask.shape != prompts.shape:
        raise InputError(f"attention_mask must have the shape {[*prompts.shape]}, got {[*mask.shape]}")
    if not mask[:, -1].all():
        raise InputError("a prompt ends with padding; give the tokenizer padding_side='left'")
    return np.asarray(mask)
