"""The names of the state that a step has beside the model's own, which keeps its `state_dict` names."""

OWN = "$"
LOSS_PREFIX = f"{OWN}loss."

GRAD_NORM, LOSS_SCALE = f"{OWN}grad_norm", f"{OWN}loss_scale"
# The updates since the loss scale last changed.
FINITE_STEPS = f"{OWN}finite_steps"
# The calls since the last update.
ACCUMULATED = f"{OWN}accumulated"

# Keys of the state that is kept for a tensor: its moving average, the sum of its gradients since the last
# update, and for a buffer its value at that update.
EMA, GRADIENT_SUM, AT_LAST_UPDATE = "ema", "gradient_sum", "at_last_update"


def prefix(key: str) -> str:
    """How the names of a group's option or of a parameter's state start."""
    return f"{OWN}{key}."


def option(group: int, key: str) -> str:
    return f"{prefix(key)}{group}"


def optimizer_state(parameter: str, key: str) -> str:
    return f"{prefix(key)}{parameter}"
