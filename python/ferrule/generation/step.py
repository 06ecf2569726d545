"""One step of generation as a plain module, whose buffers hold all that passes from one step to the next."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import PreTrainedModel

from ferrule.generation.choosing import Choice, choose
from ferrule.generation.decoder import Decoder, Pair
from ferrule.generation.layout import OWNER, VOCABULARY
from ferrule.generation.settings import NO_TOKEN, Settings


class Step(nn.Module):
    """It adopts the model's parts, and does not hold the model, so that the weights keep their names."""

    def __init__(self, model: PreTrainedModel, progress: "Progress") -> None:
        super().__init__()
        self._parameters, self._buffers = model._parameters, model._buffers
        self._non_persistent_buffers_set = model._non_persistent_buffers_set
        self._modules = {**model._modules, OWNER: progress}
        self._decoder = Decoder(model)

    def forward(self, prompt: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Gives each row's next token, and whether it has ended. Inputs of one column are not read."""
        progress: Progress = getattr(self, OWNER)
        if prompt.shape[1] == 1:
            return progress.append(progress.resume(self._decoder))
        return progress.append(progress.start(self._decoder, prompt, mask))


class Progress(nn.Module):
    """The text so far, its cache, and a buffer for each of the `Settings`."""

    tokens: Tensor
    visible: Tensor
    # How many columns of `tokens` are filled, and how many of those by the prompt.
    length: Tensor
    prompt_length: Tensor
    # How many of each row's columns are hidden.
    padding: Tensor
    finished: Tensor

    def __init__(
        self, layers: dict[int, Pair], settings: Settings, batch: int, max_length: int, vocabulary: int
    ) -> None:
        """`layers` are examples of any batch and length."""
        super().__init__()
        self._layers, self._settings = list(layers), [*settings.arrays(), VOCABULARY]
        buffers = {
            "tokens": torch.zeros(batch, max_length, dtype=torch.long),
            "visible": torch.ones(batch, max_length, dtype=torch.bool),
            "length": torch.tensor(1),
            "prompt_length": torch.tensor(1),
            "padding": torch.zeros(batch, 1, dtype=torch.long),
            "finished": torch.zeros(batch, dtype=torch.bool),
            VOCABULARY: torch.tensor(vocabulary),
            **{name: torch.from_numpy(array) for name, array in settings.arrays().items()},
        }
        for index, pair in layers.items():
            for name, x in zip(_cache_names(index), pair, strict=True):
                buffers[name] = x.new_zeros(batch, x.shape[1], max_length, x.shape[3])
        device = next(iter(layers.values()))[0].device
        for name, buffer in buffers.items():
            self.register_buffer(name, buffer.to(device), persistent=False)

    def start(self, decoder: Decoder, prompt: Tensor, mask: Tensor) -> Tensor:
        """The logits after a prompt. It ends with the last column that any row shows."""
        columns, spare = torch.arange(prompt.shape[1], device=prompt.device), self._size - prompt.shape[1]
        last = (columns * mask).amax()
        logits, pairs = decoder.prefill(prompt, mask, last)
        # A hidden slot still has a weight of 0, so it must not keep a NaN from an earlier text.
        for index, slots in self._cache().items():
            for slot, x in zip(slots, pairs[index], strict=True):
                slot.copy_(F.pad(x, (0, 0, 0, spare)))
        is_padding = ~mask & (columns <= last)
        self.tokens.copy_(F.pad(prompt, (0, spare)))
        self.visible.copy_(~F.pad(is_padding, (0, spare)))
        self.padding.copy_(is_padding.sum(-1, keepdim=True))
        self.length.copy_(last + 1)
        self.prompt_length.copy_(last + 1)
        self.finished.zero_()
        # A buffer that is written is a state, which the host sets with no weights prepared anew.
        for name in self._settings:
            self._setting(name).copy_(self._setting(name))
        return logits

    def resume(self, decoder: Decoder) -> Tensor:
        """The logits after the last token."""
        column = self.length - 1
        token = self.tokens.index_select(1, column[None])
        return decoder.decode(token, self._shown(), column - self.padding, column, self._cache())

    def append(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        """A row that has ended gets the pad token, which is the first end token unless there is one."""
        ends, pad = self._setting("eos_token_id"), self._setting("pad_token_id")
        pad = torch.where(pad == NO_TOKEN, ends[0].clamp(min=0), pad)
        token = torch.where(self.finished, pad, choose(self._choice(logits)))
        self.tokens.copy_(torch.where(self._columns() == self.length, token[:, None], self.tokens))
        length = (self.length + 1).clamp(max=self._size)
        finished = self.finished | (token[:, None] == ends).any(-1) | (length == self._size)
        self.length.copy_(length)
        self.finished.copy_(finished)
        return token, finished

    def _choice(self, logits: Tensor) -> Choice:
        fewest = self._setting("min_new_tokens")
        shortest = torch.where(fewest > 0, self.prompt_length + fewest, self._setting("min_length"))
        # Only the padding at the start of a row is spared the penalty for repeating.
        counted = (self.visible.cumsum(-1) > 0) & (self._columns() < self.length)
        draws = torch.rand(len(logits), 1, device=logits.device)
        settings = {name: self._setting(name) for name in Choice._fields if name in self._settings}
        return Choice(logits, self.tokens, counted, self.length < shortest, draws, **settings)

    @property
    def _size(self) -> int:
        return self.tokens.shape[1]

    def _columns(self) -> Tensor:
        return torch.arange(self._size, device=self.tokens.device)

    def _shown(self) -> Tensor:
        return self.visible & (self._columns() < self.length)

    def _setting(self, name: str) -> Tensor:
        return self.get_buffer(name)

    def _cache(self) -> dict[int, Pair]:
        names = {index: _cache_names(index) for index in self._layers}
        return {index: (self.get_buffer(k), self.get_buffer(v)) for index, (k, v) in names.items()}


def _cache_names(layer: int) -> tuple[str, str]:
    return f"keys_{layer}", f"values_{layer}"
