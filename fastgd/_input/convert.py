"""Turn whatever holds real numbers into a NumPy array, or say why it cannot be done."""

import mmap
from collections.abc import Callable
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import advice, frames
from .array_api import describe, host_view, is_api_array, is_in_main_memory, to_host
from .frames import REAL_KINDS, Names, column_names

Array = NDArray[Any]
Label = Callable[[int], str | int]  # maps a column's index to its name in error messages

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
_FRAME_BLOCK = 4096  # rows to copy at a time, so that they stay cached from column to column


def is_dask(value: Any) -> bool:
    return type(value).__module__.startswith("dask.")


def find_map(array: Any) -> mmap.mmap | None:
    """Return the memory map that an array is a view of, if any."""
    while isinstance(array, np.ndarray | memoryview):
        array = array.obj if isinstance(array, memoryview) else array.base
    return array if isinstance(array, mmap.mmap) else None


def locate(index: tuple[int, ...], label: Label = int) -> str:
    """Describe a place in an array, counting from 0."""
    if len(index) != 2:
        return f" at row {index[0]}" if index else ""
    return f" at row {index[0]}, column {label(index[1])!r}"


class EncodingError(ValueError):
    """The data holds categories, text or dates, and the message says how to encode them."""


def bad_values(name: str, count: int, kind: str, first: str, remedy: str = "") -> ValueError:
    """Return the error for `count` bad values. `first` gives the first one and its position."""
    found = f"1 {kind} value:" if count == 1 else f"{count:,} {kind} values; the first is"
    message = f"{name} has {found} {first}. It must hold finite real numbers only. {remedy}"
    return EncodingError(message) if remedy else ValueError(message.rstrip())


def non_finite_error(
    name: str, count: int, index: tuple[int, ...], value: float, label: Label
) -> ValueError:
    first = f"{value}".replace("nan", "NaN") + locate(index, label)
    return bad_values(name, count, "missing (NaN) or infinite", first)


def real_array(value: Any, name: str) -> Array:
    """Return `value` as an array of some real dtype, copying only where that is needed."""
    if type(value) is np.ndarray and value.dtype.kind in REAL_KINDS:
        return value
    if (view := frames.frame_view(value)) is not None:
        return view
    _refuse_not_dense(value, name)
    if is_api_array(value):
        if not is_in_main_memory(value) and host_view(value) is None:
            raise ValueError(
                f"{name} is {describe(value)}, and here it must be in main memory. "
                "X, y and sample_weight must be on one device."
            )
        value = to_host(value)
    if names := column_names(value):
        dtypes = frames.column_dtypes(value)
        refuse_categories(dtypes, name, names)
        if not frames.is_one_array(value, dtypes):
            return _stack(real_columns(frames.list_columns(value), name, names))
    else:
        refuse_unreadable(value, name)

    array = _plain(frames.readable(value), name)
    if array.dtype.kind in REAL_KINDS:
        return array
    if array.ndim == 0 and not _is_real(type(array[()])):
        raise TypeError(f"{name} must hold real numbers, but it is {_show(value)}.")
    if array.dtype.kind in "US" and isinstance(value, list | tuple):
        array = np.array(value, dtype=object)  # one string turned every number into text
    _refuse_non_numeric(list(array.T) if array.ndim == 2 else [array.ravel()], name, names)
    return _objects_as_floats(array, name)


def real_columns(series: list[Any], name: str, names: tuple[str, ...]) -> list[Array]:
    """Convert each column alone. A whole frame would become objects, or its dates numbers."""
    columns = [_plain(frames.readable(column), name) for column in series]
    for column, label in zip(columns, names, strict=True):
        if column.ndim != 1:
            raise ValueError(f"{name} must hold one number a cell, but column {label!r} has more.")
    _refuse_non_numeric(columns, name, names)
    return [c if c.dtype.kind in REAL_KINDS else _objects_as_floats(c, name) for c in columns]


def refuse_categories(dtypes: list[Any], name: str, names: Names) -> None:
    """Raise if a column holds labels. As numbers, they would imply an order and distances."""
    places = [j for j, dtype in enumerate(dtypes) if frames.is_categorical(dtype)]
    if places:
        subject = f"{name}'s column {names[places[0]]!r}" if names else name
        others = f", as are {len(places) - 1:,} more" if len(places) > 2 else ""
        if names and len(places) == 2:
            others = f", as is {names[places[1]]!r}"
        raise EncodingError(f"{subject} is categorical{others}. {advice.CATEGORIES}")


def refuse_unreadable(value: Any, name: str) -> None:
    """Raise for a lazy frame or a categorical series, which `np.asarray` would silently accept."""
    if hasattr(type(value), "collect") and not hasattr(type(value), "__array__"):
        raise TypeError(f"{name} is a lazy frame. Pass {name}.collect() if that fits in memory.")
    if frames.is_categorical(dtype := frames.series_dtype(value)):
        label = getattr(value, "name", None)
        refuse_categories([dtype], name, None if label in (None, "") else (str(label),))


def is_read_in_place(array: Array) -> bool:
    """Return whether the kernels can read an array without a copy."""
    is_float = array.dtype in (FLOAT32, FLOAT64) and array.flags.aligned
    return is_float and (array.ndim < 2 or array.shape[1] == 1 or array.itemsize in array.strides)


def float_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Return float32 for float32 of either byte order, and else float64."""
    return FLOAT32 if dtype.kind == "f" and dtype.itemsize == 4 else FLOAT64


def common_dtype(columns: list[Array]) -> np.dtype[Any]:
    return FLOAT32 if all(float_dtype(column.dtype) == FLOAT32 for column in columns) else FLOAT64


def float_array(array: Array) -> Array:
    """Return an aligned float array whose dtype is the very object FLOAT32 or FLOAT64.

    Callers compare dtypes with `is`, and an unpickled array's dtype is only an equal copy.
    """
    if (array.dtype is FLOAT64 or array.dtype is FLOAT32) and array.flags.aligned:
        return array
    dtype = float_dtype(array.dtype)
    if array.dtype == dtype and array.flags.aligned:
        return array.view(dtype)
    with np.errstate(over="ignore"):  # the inf is reported later, with its place
        return array.astype(dtype, order="C")


def _objects_as_floats(array: Array, name: str) -> Array:
    try:
        return array.astype(np.float64)
    except OverflowError as error:
        raise ValueError(f"{name} has a number too large for float64.") from error


def _stack(columns: list[Array]) -> Array:
    matrix = np.empty((len(columns[0]), len(columns)), common_dtype(columns))
    for start in range(0, len(matrix), _FRAME_BLOCK):
        rows = slice(start, start + _FRAME_BLOCK)
        for j, column in enumerate(columns):
            matrix[rows, j] = column[rows]
    return matrix


def _refuse_not_dense(value: Any, name: str) -> None:
    if hasattr(type(value), "tocsr"):
        raise TypeError(
            f"{name} is a sparse matrix. Only X may be, in SciPy's formats. Pass {name}.toarray()."
        )
    if hasattr(type(value), "__dask_graph__") and value.__dask_graph__() is not None:
        raise TypeError(
            f"{name} is a Dask collection. The descents, gradients, `cost` and GDRegressor take "
            f"one as X, and then as y or sample_weight too. Otherwise, pass {name}.compute()."
        )


def _plain(value: Any, name: str) -> Array:
    """Return np.asarray(value), unless that would drop a mask or an imaginary part."""
    kinds = set(map(type, value)) if isinstance(value, list | tuple) else {type(value)}
    masked = any(issubclass(kind, np.ma.MaskedArray) for kind in kinds)
    try:
        array = np.ma.asarray(value) if masked else np.asarray(value)
    except MemoryError:
        raise
    except Exception as error:  # each library has its own errors
        raise (ValueError if isinstance(error, ValueError) else TypeError)(
            f"{name} must be a rectangular array of real numbers in main memory, "
            f"but this {type(value).__name__} cannot be read as one: {error}"
        ) from error
    if array.dtype.kind == "c":
        raise TypeError(f"{name} is complex ({array.dtype}). It must hold real numbers.")
    if masked and not array.dtype.names and np.ma.is_masked(array):
        places = np.argwhere(np.ma.getmaskarray(array))
        raise bad_values(name, len(places), "masked", "--" + locate(tuple(places[0])))
    return np.asarray(array)


def _is_real(kind: type) -> bool:
    return issubclass(kind, Real | Decimal | np.bool_) and not issubclass(kind, np.timedelta64)


def _show(value: Any) -> str:
    text = repr(value.item() if isinstance(value, np.str_) else value)
    return text if len(text) <= 60 else text[:57] + "..."


def _refuse_non_numeric(columns: list[Array], name: str, names: Names) -> None:
    count, firsts, kinds = 0, [], set()
    for j, column in enumerate(columns):
        if column.dtype.kind in REAL_KINDS or not column.size:
            continue
        if column.dtype.kind != "O":
            count += column.size
            firsts.append((0, j))
            kinds.add(column.dtype.type)
        elif wrong := {kind for kind in set(map(type, column)) if not _is_real(kind)}:
            rows = np.flatnonzero([type(item) in wrong for item in column])
            count += rows.size
            firsts.append((int(rows[0]), j))
            kinds |= wrong
    if count:
        row, j = min(firsts)
        index = (row, j) if names or len(columns) > 1 else (row,)
        place = locate(index, names.__getitem__ if names else int)
        first = _show(columns[j][row]) + place
        raise bad_values(name, count, "missing or non-numeric", first, advice.how_to_encode(kinds))
