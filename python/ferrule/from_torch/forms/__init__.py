"""Tensors that `net` has no type for, held as tensors that it has while they pass between ops."""

from ferrule.from_torch.forms import complex_pairs, float64, quantization_scales, scalars, selections
from ferrule.from_torch.forms.step import Form

FORMS: tuple[Form, ...] = (selections, scalars, complex_pairs, quantization_scales, float64)
