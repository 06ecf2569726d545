"""What a step does with its gradients, beside handing them to the optimiser."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Literal

from ferrule.errors import InputError

# These are the defaults of `torch.amp.GradScaler`.
FIRST_SCALE, GROWTH_INTERVAL = 2.0**16, 2000
# A long run of bad batches must not take the scale to 0, from which it could never grow.
LEAST_SCALE, MOST_SCALE = 2.0**-24, 2.0**60


@dataclass(frozen=True)
class Settings:
    """`ferrule.compile_training` explains the fields."""

    max_grad_norm: float | None = None
    accumulate: int = 1
    loss_scale: float | Literal["auto"] | None = "auto"
    ema_decay: float | None = None
    precision: str = "auto"

    def __post_init__(self) -> None:
        norm, count, scale, decay = self.max_grad_norm, self.accumulate, self.loss_scale, self.ema_decay
        if not (norm is None or _number(norm) > 0):
            raise InputError(f"max_grad_norm must be None or a number above 0, got {norm!r}")
        if not (isinstance(count, Integral) and 1 <= _number(count) < 2**31):
            raise InputError(f"accumulate must be a whole number of at least 1, got {count!r}")
        is_auto = isinstance(scale, str) and scale == "auto"
        if not (scale is None or is_auto or LEAST_SCALE <= _number(scale) <= MOST_SCALE):
            raise InputError(f"loss_scale must be 'auto', None or a number from 2^-24 to 2^60, got {scale!r}")
        if not (decay is None or 0 <= _number(decay) < 1):
            raise InputError(f"ema_decay must be None or a number from 0 to below 1, got {decay!r}")

    def first_scale(self, has_f16_gradients: bool) -> float | None:
        """None if the loss is not scaled. `has_f16_gradients` speaks of the types in the model itself."""
        if self.loss_scale != "auto":
            return self.loss_scale
        return FIRST_SCALE if has_f16_gradients or self.precision == "f16" else None


def _number(given: object) -> float:
    """Anything but a number becomes NaN, which lies in no range."""
    return float(given) if isinstance(given, Real) and not isinstance(given, bool) else math.nan
