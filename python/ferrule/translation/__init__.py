"""What an importer makes of a model, and the weights that take the place of its own."""
