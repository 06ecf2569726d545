"""How the caller's arguments and results relate to a model's inputs and outputs."""
