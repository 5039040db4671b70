"""Arrays of other libraries, such as CuPy, PyTorch and JAX, through the array API standard."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import lru_cache
from typing import Any

import array_api_compat as compat
import numpy as np
from numpy.typing import NDArray
lazy import jax
lazy from jax.sharding import AxisType, Mesh

from .frames import libraries_of


def is_api_array(value: Any) -> bool:
    return _is_api_kind(type(value))  # type: ignore[arg-type]


@lru_cache
def _is_api_kind(kind: type) -> bool:
    libraries = libraries_of(kind)
    is_standard = hasattr(kind, "__array_namespace__") and "numpy" not in libraries
    return is_standard or (hasattr(kind, "__dlpack__") and bool(libraries & {"torch", "cupy"}))


def namespace(array: Any) -> Any:
    return compat.array_namespace(array)


@contextmanager
def computing_on(array: Any) -> Iterator[None]:
    """Make the array's device the current one, and enable float64.

    CuPy computes on the current device, wherever its operands are. JAX's float64 is off by default.
    """
    if not compat.is_jax_array(array):
        with array.device if compat.is_cupy_array(array) else nullcontext():
            yield
        return
    mesh = _mesh(array)
    with jax.enable_x64(True), nullcontext() if mesh is None else jax.set_mesh(_automatic(mesh)):
        yield


def has_float64(array: Any) -> bool:
    """Try a sum too, because JAX lists float64 even for devices that lack it."""
    xp = namespace(array)
    with computing_on(array):
        if "float64" not in xp.__array_namespace_info__().dtypes(device=compat.device(array)):
            return False
        model = computable(array)
        try:
            one = like(model, np.ones(()))
            return bool(one + 2.0**-52 > one)
        except (TypeError, RuntimeError) as error:
            if "memory" in str(error).lower():  # out of memory says nothing about float64
                raise
            return False


def _mesh(array: Any) -> Any:
    """Return the mesh of devices that a JAX array is laid out on, or None."""
    return getattr(array.sharding, "mesh", None) if compat.is_jax_array(array) else None


def _automatic(mesh: Any) -> Any:
    return Mesh(mesh.devices, mesh.axis_names, axis_types=(AxisType.Auto,) * len(mesh.axis_names))


def computable(array: Any) -> Any:
    """Return a view of an array on which the standard's functions work, under `computing_on`.

    On the explicit axes of `jax.make_mesh`, JAX refuses a slice or product unless it is told how
    to lay out the result. On automatic axes it chooses.
    """
    if (mesh := _mesh(array)) is None:
        return detached(array)
    return _put_on_mesh(array, _automatic(mesh), array.sharding.spec)


def _put_on_mesh(values: Any, mesh: Any, axes: Any) -> Any:
    layout = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec(*axes))
    return jax.device_put(values, layout)


def detached(array: Any) -> Any:
    if not compat.is_torch_array(array):
        return array
    if str(array.layout) != "torch.strided":
        raise TypeError("A sparse tensor cannot be read. Pass a SciPy matrix, or use .to_dense().")
    return array.detach()


def place(array: Any) -> Any:
    """Return a value that is equal for two arrays if they are on the same devices."""
    return array.devices() if compat.is_jax_array(array) else compat.device(array)


def is_in_main_memory(array: Any) -> bool:
    """Return whether a PyTorch or JAX array is on the CPU, even in a dtype that NumPy lacks."""
    if compat.is_jax_array(array):
        return {device.platform for device in array.devices()} == {"cpu"}
    return compat.is_torch_array(array) and array.device.type == "cpu"


def host_view(array: Any) -> NDArray[Any] | None:
    """Return a NumPy view of an array in main memory, or None if there can be none."""
    if compat.is_jax_array(array) and not is_in_main_memory(array):
        return None  # other libraries raise below, but JAX would silently copy
    try:
        view = np.asarray(detached(array))
    except TypeError, ValueError, RuntimeError:
        return None
    return view if view.dtype.kind in "fiubc" else None


def is_on_device(value: Any) -> bool:
    return is_api_array(value) and host_view(value) is None


def to_host(array: Any) -> NDArray[Any]:
    """Return an array as a NumPy array, copying it from its device if necessary."""
    if (view := host_view(array)) is not None:
        return view
    if compat.is_cupy_array(array):
        return np.asarray(array.get())
    xp, array = namespace(array), detached(array)
    if xp.isdtype(array.dtype, "real floating") and array.dtype != xp.float64:
        array = xp.astype(array, xp.float32)  # NumPy lacks some of the narrower ones
    if compat.is_torch_array(array):
        return np.asarray(array.cpu())
    return np.asarray(array) if compat.is_jax_array(array) else np.from_dlpack(array, device="cpu")


def like(model: Any, values: Any, by_rows: bool = False) -> Any:
    """Return values in the library and on the device of `model`. A NumPy model changes nothing.

    On a JAX mesh they are replicated or, with `by_rows`, sharded like the model's rows.
    """
    if not is_api_array(model):
        return values
    if (mesh := _mesh(model)) is not None:
        return _put_on_mesh(values, mesh, tuple(model.sharding.spec)[: int(by_rows)])
    is_sharded = compat.is_jax_array(model) and len(model.devices()) > 1  # leave placing to JAX
    return namespace(model).asarray(values, device=None if is_sharded else compat.device(model))


def describe(value: Any) -> str:
    library, kind = type(value).__module__.partition(".")[0], type(value).__name__
    return f"{library}'s {kind} on {compat.device(value) if is_api_array(value) else 'cpu'}"
