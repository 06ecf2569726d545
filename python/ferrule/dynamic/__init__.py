"""Makes a model with dynamic shapes out of the importers' static translations."""
