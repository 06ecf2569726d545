"""`quantize=` and `calibration=`: what the compiler is told and given, and what it reports."""
