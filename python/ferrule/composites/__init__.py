"""Ops that `net` lacks, written with those that it has. Both importers use them."""
