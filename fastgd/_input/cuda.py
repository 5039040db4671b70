"""Arrays on an NVIDIA GPU as PyTorch tensors, which is how the Triton kernels take them."""

import subprocess
from contextlib import nullcontext
from functools import cache
from typing import Any

import array_api_compat as compat
lazy import torch
lazy from triton.runtime import driver

from .array_api import computing_on, detached, is_api_array, like, namespace

_CUDA = 2  # DLPack's number for a GPU's own memory, which is not managed or pinned memory
_DTYPES = {"float64", "float32", "float16", "bfloat16", "int64", "int32", "int16", "int8", "uint8"}
_DTYPES |= {"bool"}


@cache
def has_kernels(device: int) -> bool:
    """Return whether PyTorch and Triton are installed, and work with a GPU."""
    try:
        if not (torch.version.cuda and torch.cuda.is_available()):
            return False
        driver.active.get_current_target()  # Triton builds its launcher with a C compiler
    except ImportError, RuntimeError, subprocess.CalledProcessError:
        return False
    return bool(torch.cuda.get_device_capability(device) >= (8, 0))  # the oldest for Triton


def is_beside_kernels(tensor: Any) -> bool:
    return tensor.is_cuda and has_kernels(tensor.device.index)


def as_tensor(array: Any) -> Any:
    """Return a tensor that shares an array's memory, or None if the kernels cannot read that."""
    if not (is_api_array(array) and str(array.dtype).removeprefix("torch.") in _DTYPES):
        return None
    if compat.is_torch_array(array):
        return detached(array).resolve_neg() if is_beside_kernels(array) else None
    if compat.is_cupy_array(array):
        if any(stride < 0 or stride % array.itemsize for stride in array.strides):
            return None  # a tensor cannot have such strides
    elif not (compat.is_jax_array(array) and len(array.devices()) == 1):
        return None
    kind, device = array.__dlpack_device__()
    if kind != _CUDA or not has_kernels(device):
        return None
    with computing_on(array):
        return torch.from_dlpack(array)


def from_tensor(model: Any, tensor: Any, by_rows: bool = False) -> Any:
    """Return a new tensor as `like` would, without a copy through main memory."""
    if compat.is_torch_array(model):
        return tensor
    tensor = tensor.clone() if tensor.storage_offset() else tensor  # JAX needs it aligned
    # The model's library may reuse the memory of the kernels' inputs once this call returns.
    torch.cuda.current_stream(tensor.device).synchronize()
    with model.device if compat.is_cupy_array(model) else nullcontext():
        return like(model, namespace(model).from_dlpack(tensor), by_rows)
