"""Tensors in memory and in files, and the files themselves."""
