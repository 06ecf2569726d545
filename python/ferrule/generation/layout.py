"""The names and conventions of a generator's artifact, which the manual gives to C programs too."""

import numpy as np

from ferrule.net import Array

# The dimension of the inputs. A size of 1 continues the text, and a larger one starts on a prompt.
LENGTH = "length"
SHORTEST_PROMPT = 2
# What the names of the generator's own states start with, to set them apart from the model's.
OWNER = "generation"
# The state that says how many tokens there are, so that a caller can check a prompt.
VOCABULARY = "vocabulary"


def state_name(name: str) -> str:
    return f"{OWNER}.{name}"


def padded_prompts(prompts: Array, mask: Array, batch: int) -> tuple[Array, ...]:
    """Spare rows repeat the last. A hidden column at the end lengthens a prompt that is too short."""
    rows, columns = (0, batch - len(prompts)), (0, max(SHORTEST_PROMPT - prompts.shape[1], 0))
    return tuple(np.pad(np.pad(x, (rows, (0, 0)), "edge"), ((0, 0), columns)) for x in (prompts, mask))
