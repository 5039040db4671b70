"""Arrays of other libraries, such as CuPy, PyTorch and JAX, through the array API standard."""

from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache
from typing import Any

import array_api_compat as compat
import numpy as np
from numpy.typing import NDArray


def is_foreign(value: Any) -> bool:
    return _is_foreign_kind(type(value))  # type: ignore[arg-type]


@lru_cache
def _is_foreign_kind(kind: type) -> bool:
    libraries = {base.__module__.partition(".")[0] for base in kind.__mro__}
    is_standard = hasattr(kind, "__array_namespace__") and "numpy" not in libraries
    return is_standard or (hasattr(kind, "__dlpack__") and bool(libraries & {"torch", "cupy"}))


def namespace(array: Any) -> Any:
    return compat.array_namespace(array)


def in_float64(array: Any) -> AbstractContextManager[Any]:
    """Return a context in which an array's library has float64. JAX's is off by default."""
    if not compat.is_jax_array(array):
        return nullcontext()
    import jax

    return jax.enable_x64(True)


def detached(array: Any) -> Any:
    if not compat.is_torch_array(array):
        return array
    if str(array.layout) != "torch.strided":
        raise TypeError("A sparse tensor cannot be read. Pass a SciPy matrix, or use .to_dense().")
    return array.detach()


def place(array: Any) -> Any:
    """Return what two arrays on one device, or spread over the same ones, have equal."""
    return array.devices() if compat.is_jax_array(array) else compat.device(array)


def is_in_main_memory(array: Any) -> bool:
    """Return whether a PyTorch or JAX array is, whether or not NumPy has its dtype."""
    if compat.is_jax_array(array):
        return {device.platform for device in array.devices()} == {"cpu"}
    return compat.is_torch_array(array) and array.device.type == "cpu"


def host_view(array: Any) -> NDArray[Any] | None:
    """Return a NumPy view of an array in main memory, or None if there can be none."""
    if compat.is_jax_array(array) and not is_in_main_memory(array):
        return None  # where the others refuse, JAX would copy
    try:
        view = np.asarray(detached(array))
    except (TypeError, ValueError, RuntimeError):
        return None
    return view if view.dtype.kind in "fiubc" else None


def is_on_device(value: Any) -> bool:
    return is_foreign(value) and host_view(value) is None


def to_host(array: Any) -> NDArray[Any]:
    """Return a small array as NumPy's."""
    if (view := host_view(array)) is not None:
        return view
    xp, array = namespace(array), detached(array)
    if xp.isdtype(array.dtype, "real floating") and array.dtype != xp.float64:
        array = xp.astype(array, xp.float32)  # NumPy lacks some of the narrower ones
    if compat.is_torch_array(array) or compat.is_cupy_array(array):
        return np.asarray(array.cpu() if compat.is_torch_array(array) else array.get())
    return np.asarray(array) if compat.is_jax_array(array) else np.from_dlpack(array, device="cpu")


def like(model: Any, values: NDArray[Any]) -> Any:
    """Return NumPy's values in the library and on the device of a model, if that is foreign."""
    if not is_foreign(model):
        return values
    is_spread = compat.is_jax_array(model) and len(model.devices()) > 1  # JAX then places them
    return namespace(model).asarray(values, device=None if is_spread else compat.device(model))


def describe(value: Any) -> str:
    library, kind = type(value).__module__.partition(".")[0], type(value).__name__
    return f"{library}'s {kind} on {compat.device(value) if is_foreign(value) else 'cpu'}"
