"""Triton kernels for NVIDIA GPUs. They need PyTorch and Triton, which are optional."""
