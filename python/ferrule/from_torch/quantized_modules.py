"""What the modules of `torch.ao` need before they can be traced, and which of them cannot be."""

from torch import fx, nn

from ferrule.errors import ModelError

OBSERVER_IS_ON = (
    "its observer is on, so each call would change its scale; "
    "call model.apply(torch.ao.quantization.disable_observer)"
)
_SWITCHES = ("observer_enabled", "fake_quant_enabled")
_FUSED_OP = "aten._fused_moving_avg_obs_fq_helper_functional.default"
_EAGER_PACKAGES = ("torch.ao.nn.quantized.", "torch.ao.nn.intrinsic.quantized.")


def switch_names(module: nn.Module) -> set[str]:
    """The buffers that set the mode of fake quantisation. Like `training`, they are read once, at import."""
    buffers = module.named_buffers(remove_duplicate=False)
    return {name for name, _ in buffers if name.rpartition(".")[2] in _SWITCHES}


def is_switch(placeholder: fx.Node) -> bool:
    """The same for a fused module, which hands them to an op."""
    return all(str(user.target) == _FUSED_OP and placeholder in user.args[1:3] for user in placeholder.users)


def check_quantized_modules(module: nn.Module) -> None:
    for name, part in module.named_modules():
        kind = type(part)
        what = f"{kind.__name__} '{name}'" if name else f"the {kind.__name__}"
        # A FloatFunctional lives beside the quantised modules, but computes in floats.
        if kind.__module__.startswith(_EAGER_PACKAGES) and not kind.__name__.endswith("FloatFunctional"):
            raise ModelError(
                f"{what} is quantised in PyTorch's eager mode, whose packed tensors cannot be exported; "
                "compile the model before convert(), or the float model with quantize="
            )
        observes = part._buffers.get("observer_enabled")
        if observes is not None and observes.any():
            raise ModelError(f"{what} cannot be compiled: {OBSERVER_IS_ON}")
