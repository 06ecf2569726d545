"""Small PyTorch modules, written as functions."""

from torch import nn

import ferrule


class Holder(nn.Module):
    """`function(self, *inputs)`, with `parts` as its attributes."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, *inputs):
        return self.function(self, *inputs)


def with_buffers(function, **buffers):
    model = Holder(function)
    for name, buffer in buffers.items():
        model.register_buffer(name, buffer)
    return model


def compiled(model, *examples, device="reference", **options):
    return ferrule.compile(model.eval(), examples, device=device, **options)
