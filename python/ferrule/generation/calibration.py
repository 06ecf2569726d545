"""Turns prompts into calls of a generator's step, to calibrate it."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ferrule.errors import InputError
from ferrule.generation.layout import padded_prompts
from ferrule.net import Array
from ferrule.quantization.batches import Batch, numbered
from ferrule.storage.tensors import is_torch


def prompt_batches(calibration: object, max_length: int, batch: int, vocabulary: int) -> Iterator[Batch]:
    """An item has any number of rows. Of a row that is too long for the generator, the end is kept."""
    for name, item in numbered(calibration):
        try:
            prompts, mask = _tokens_and_mask(item, vocabulary)
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
        for first in range(0, len(prompts), batch):
            rows = slice(first, first + batch)
            columns = np.flatnonzero(mask[rows].any(0))[1 - max_length :]
            yield Batch(name, padded_prompts(prompts[rows, columns], mask[rows, columns], batch), {})


def _tokens_and_mask(item: Any, vocabulary: int) -> tuple[Array, Array]:
    fields = item if isinstance(item, Mapping) else {"input_ids": item}
    if "input_ids" not in fields:
        raise InputError(f"a tokenizer's output must have input_ids, got {list(fields)}")
    prompts = _rows("input_ids", fields["input_ids"])
    if prompts.dtype.kind not in "iu" or prompts.ndim != 2 or not prompts.size:
        got = "text" if prompts.dtype.kind == "U" else f"{prompts.dtype}{[*prompts.shape]}"
        raise InputError(f"a prompt must be token ids, [length] or [batch, length], got {got}")
    if outside := prompts[(prompts < 0) | (prompts >= vocabulary)].tolist():
        raise InputError(f"the token {outside[0]} is outside the vocabulary of {vocabulary}")
    given = fields.get("attention_mask")
    mask = np.ones(prompts.shape, bool) if given is None else _rows("attention_mask", given).astype(bool)
    if mask.shape != prompts.shape:
        raise InputError(f"attention_mask must have the shape {[*prompts.shape]}, got {[*mask.shape]}")
    if not mask.any(1).all():
        raise InputError("attention_mask hides a whole prompt")
    return prompts.astype(np.int64), mask


def _rows(name: str, value: Any) -> Array:
    try:
        return np.atleast_2d(np.asarray(value.tolist() if is_torch(value) else value))
    except ValueError:
        raise InputError(f"the rows of {name} differ in length; give the tokenizer padding=True") from None
