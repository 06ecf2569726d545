"""Chooses each row's next token from its logits, as transformers does, with settings that are tensors."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor


class Choice(NamedTuple):
    """All that a choice depends on."""

    logits: Tensor
    # [batch, positions]: the tokens so far, and which of them count as repeated.
    tokens: Tensor
    visible: Tensor
    is_too_short: Tensor
    # [batch, 1], uniform in [0, 1).
    draws: Tensor
    eos_token_id: Tensor
    repetition_penalty: Tensor
    do_sample: Tensor
    temperature: Tensor
    top_k: Tensor
    top_p: Tensor
    min_p: Tensor


_Branch = Callable[[Choice], Tensor]


def choose(choice: Choice) -> Tensor:
    """Plain greedy decoding runs one argmax, and only sampling pays for a sort."""
    is_plain = ~(choice.do_sample | choice.is_too_short) & (choice.repetition_penalty == 1)
    return _cond(is_plain, _likeliest, _with_penalties, choice)


def _cond(condition: Tensor, then: _Branch, otherwise: _Branch, choice: Choice) -> Tensor:
    token: Tensor = torch.cond(condition, lambda: then(choice), lambda: otherwise(choice))
    return token


def _likeliest(choice: Choice) -> Tensor:
    return choice.logits.argmax(-1)


def _with_penalties(choice: Choice) -> Tensor:
    scores, penalty = choice.logits.float(), choice.repetition_penalty
    batch, size = scores.shape
    # Hidden tokens go to a spare column.
    places = torch.where(choice.visible, choice.tokens, size)
    is_repeated = scores.new_zeros(batch, size + 1).scatter(1, places, 1.0)[:, :size] > 0
    scores = torch.where(is_repeated, torch.where(scores < 0, scores * penalty, scores / penalty), scores)
    is_end = (torch.arange(size, device=scores.device)[:, None] == choice.eos_token_id).any(-1)
    scores = scores.masked_fill(is_end & choice.is_too_short, -math.inf)
    return _cond(choice.do_sample, _sampled, _likeliest, choice._replace(logits=scores))


def _sampled(choice: Choice) -> Tensor:
    scores, tokens = choice.logits.sort(descending=True)
    shares = _shares(scores, choice)
    ends = shares.cumsum(-1)
    # Rounding in the sums must not reach a token that has no share.
    is_passed = (ends <= choice.draws * ends[:, -1:])[:, :-1] & (shares[:, 1:] > 0)
    return tokens.gather(1, is_passed.sum(-1, keepdim=True))[:, 0]


def _shares(scores: Tensor, choice: Choice) -> Tensor:
    """For scores in falling order, their probabilities over the first's, or 0 where a filter drops them."""
    batch, size = scores.shape
    shares = ((scores - scores[:, :1]) / choice.temperature).exp()
    # Tokens that tie with the k-th are kept.
    last = torch.where(choice.top_k > 0, choice.top_k.clamp(max=size), size) - 1
    shares = shares * (scores >= scores.gather(1, last.expand(batch, 1)))
    ends = shares.cumsum(-1)
    is_in_nucleus = (ends - shares <= choice.top_p * ends[:, -1:]) | (choice.top_p >= 1)
    return shares * (is_in_nucleus & (shares >= choice.min_p))
