"""Traces with symbolic sizes, and what those sizes mean in `net`."""
