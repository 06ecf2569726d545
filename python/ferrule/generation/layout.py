"""The names and conventions of a generator's artifact, which the manual gives to C programs too."""

# The dimension of the inputs. A size of 1 continues the text, and a larger one starts on a prompt.
LENGTH = "length"
SHORTEST_PROMPT = 2
# What the names of the generator's own states start with, to set them apart from the model's.
OWNER = "generation"
# The state that says how many tokens there are, so that a caller can check a prompt.
VOCABULARY = "vocabulary"


def state_name(name: str) -> str:
    return f"{OWNER}.{name}"
