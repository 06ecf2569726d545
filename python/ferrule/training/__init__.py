"""`ferrule.compile_training`. Only `step` can be imported without PyTorch."""
