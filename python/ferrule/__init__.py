"""Compiles PyTorch and ONNX models into CUDA graphs."""
