"""NVIDIA Parakeet on ONNX Runtime."""
