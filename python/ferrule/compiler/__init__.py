"""Runs the native compiler, which makes an artifact of a translation or of a file."""
