"""The columns of pandas, Polars, Arrow and Dask frames, whose libraries may not be installed."""

from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import pyarrow

Names = tuple[str, ...] | None

REAL_KINDS = "fiub"
_CATEGORICAL = frozenset({"CategoricalDtype", "Categorical", "Enum", "DictionaryType"})


@lru_cache
def libraries_of(kind: type) -> frozenset[str]:
    """Return the packages that define a class and its bases."""
    return frozenset(base.__module__.partition(".")[0] for base in kind.__mro__)


def is_from(library: str, value: Any) -> bool:
    return library in libraries_of(type(value))  # type: ignore[arg-type]


def is_arrow_frame(value: Any) -> bool:
    """Return whether a value is a Table or a RecordBatch."""
    return hasattr(type(value), "column_names") and is_from("pyarrow", value)


def column_names(value: Any) -> Names:
    """Return a frame's column names, and None for anything else."""
    kind = type(value)
    if not (hasattr(kind, "columns") and hasattr(kind, "__array__")):
        return None
    if hasattr(kind, "dtypes"):
        names = value.columns
        return tuple(map(str, names if isinstance(names, list) else names.tolist()))
    return tuple(value.column_names) if is_arrow_frame(value) else None


def require_same_columns(names: Names, fitted: Names) -> None:
    """Raise if X and the fit's X both have column names, and they differ."""
    if not (names and fitted) or names == fitted:
        return
    if len(names) != len(fitted):
        odd = sorted(set(names) ^ set(fitted))[:5]
        raise ValueError(
            f"X has {len(names)} columns, but the fit had {len(fitted)}. Not in both: {odd}."
        )
    j = next(j for j in range(len(names)) if names[j] != fitted[j])
    raise ValueError(
        f"X has {names[j]!r} as column {j}, but the fit had {fitted[j]!r}. "
        "Pass the same columns in the same order, as in result.feature_names."
    )


def column_dtypes(frame: Any) -> list[Any]:
    """Return each column's dtype, in its library's own terms."""
    return frame.schema.types if is_arrow_frame(frame) else list(frame.dtypes)


def series_dtype(value: Any) -> Any:
    """Return the dtype of a single column, in its library's own terms, or None if it has none."""
    return getattr(value, "type" if is_from("pyarrow", value) else "dtype", None)


def list_columns(frame: Any) -> list[Any]:
    if is_arrow_frame(frame):
        return frame.columns
    if is_from("polars", frame):
        return frame.get_columns()
    return [column.array for _, column in frame.items()]


def is_one_array(frame: Any, dtypes: list[Any]) -> bool:
    """Return whether `np.asarray` can convert the whole frame without changing its dtype."""
    if is_arrow_frame(frame) or len(set(dtypes)) > 1:
        return False
    is_extension = hasattr(dtypes[0], "na_value")  # pandas would turn these into objects
    return not (is_extension or _is_int128(dtypes[0]))


def frame_view(value: Any) -> NDArray[Any] | None:
    """Return the single real array behind a pandas frame, or None if it has none.

    This uses private attributes, since `dtypes` and `to_numpy` take longer than a small gradient.
    """
    if hasattr(type(value), "_can_fast_transpose") and value._can_fast_transpose:
        view = value._values
        return view if view.dtype.kind in REAL_KINDS else None
    return None


def is_sparse_frame(value: Any) -> bool:
    """Return whether a value is a pandas frame with a column that stores only its non-zeros."""
    is_pandas = hasattr(type(value), "columns") and is_from("pandas", value)
    return is_pandas and frame_view(value) is None and any(map(omits_zeros, column_dtypes(value)))


def _fills_with_numbers(dtype: Any) -> bool:
    """Return whether a dtype is pandas' sparse one, with real entries and a real fill value."""
    is_real = hasattr(dtype, "fill_value") and dtype.kind in REAL_KINDS
    return is_real and isinstance(dtype.fill_value, Real | np.bool_)


def omits_zeros(dtype: Any) -> bool:
    """Return whether a column of this dtype stores only its non-zeros."""
    return _fills_with_numbers(dtype) and bool(dtype.fill_value == 0)


def is_float32(dtype: Any) -> bool:
    """Return whether a NumPy or pandas dtype holds float32, even if nullable or sparse."""
    return bool(getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", dtype)) == np.float32)


def _unwrapped(dtype: Any) -> Any:
    """Return the Arrow type in pandas' ArrowDtype, and any other dtype as it is."""
    return getattr(dtype, "pyarrow_dtype", dtype)


def is_categorical(dtype: Any) -> bool:
    """Return whether a dtype of any of the libraries holds labels, even if those are numbers."""
    return type(_unwrapped(dtype)).__name__ in _CATEGORICAL


def _is_int128(dtype: Any) -> bool:
    return type(dtype).__name__ in {"Int128", "UInt128"}


def readable(column: Any) -> Any:
    """Convert a column whose dtype `np.asarray` would reject or misread."""
    dtype = series_dtype(column)
    if _is_int128(dtype):  # which NumPy lacks
        return column.cast(float)
    if _fills_with_numbers(dtype) and is_float32(dtype):
        return np.asarray(column, np.float32)  # a Python float as the fill value would widen it
    if hasattr(_unwrapped(dtype), "storage_type"):  # NumPy would read a period as an integer
        return pyarrow.array(column).to_pandas()
    return column
