"""Generates text with a causal language model of transformers, compiled as one step that has state."""
