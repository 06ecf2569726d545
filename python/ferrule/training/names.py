"""The names of the state that a step has beside the model's own, which keeps its `state_dict` names."""

OWN = "$"
GENERATOR = f"{OWN}random"
LOSS_PREFIX = f"{OWN}loss."
SEED_LIMIT = 1 << 53


def learning_rate(group: int) -> str:
    return f"{OWN}lr.{group}"


def optimizer_state(parameter: str, key: str) -> str:
    return f"{OWN}{key}.{parameter}"
