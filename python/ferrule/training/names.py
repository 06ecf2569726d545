"""The names of the state that a step has beside the model's own, which keeps its `state_dict` names."""

OWN = "$"
LOSS_PREFIX = f"{OWN}loss."


def prefix(key: str) -> str:
    """How the names of a group's option or of a parameter's state start."""
    return f"{OWN}{key}."


def option(group: int, key: str) -> str:
    return f"{prefix(key)}{group}"


def optimizer_state(parameter: str, key: str) -> str:
    return f"{prefix(key)}{parameter}"
