"""Labels of any kind, as the numbers that the losses take, and the weights of their classes."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import type_of_target
lazy import dask

from ._input.checks import check_number, check_weights, fetched, require_finite
from ._input.convert import Array, is_dask, non_finite_error, real_array
from ._input.frames import column_names
from ._input.sparse import is_sparse


def check_classes(classes: Any, fitted: Array | None) -> Array:
    """Return the classes for `partial_fit`, from its argument and those of earlier calls."""
    if classes is None:
        if fitted is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        return fitted
    found = _sorted_classes(np.asarray(fetched(classes)).ravel(), "classes")
    if fitted is not None and not np.array_equal(found, fitted):
        raise ValueError(
            f"classes is {found.tolist()}, which is not the same as on the last call to "
            f"partial_fit: {fitted.tolist()}."
        )
    return found


def _is_missing(label: Any) -> bool:
    try:
        return label is None or bool(label != label)
    except TypeError:  # pandas' NA has no truth value
        return True


def _require_present(labels: Array, name: str) -> None:
    if labels.dtype.kind == "O":
        is_missing = np.fromiter(map(_is_missing, labels), bool, len(labels))
    else:
        is_missing = ~np.isfinite(labels) if labels.dtype.kind == "f" else np.zeros(0, bool)
    if is_missing.any():
        row = int(is_missing.argmax())
        value = labels[row] if labels.dtype.kind == "f" else np.nan
        raise non_finite_error(name, int(is_missing.sum()), (row,), value, int)


def _sorted_classes(labels: Array, name: str) -> Array:
    _require_present(labels, name)
    try:
        classes = np.unique(labels)
    except TypeError as error:
        raise ValueError(
            f"Unknown label type: {name} mixes labels that cannot be sorted."
        ) from error
    shown = ", ".join(map(repr, classes[:5].tolist())) + ", ..." * (len(classes) > 5)
    # Repeated, or scikit-learn would warn that so many distinct labels look like quantities.
    if (kind := type_of_target(classes.repeat(3))) not in ("binary", "multiclass"):
        raise ValueError(
            f"Unknown label type: {kind}. {name} must hold classes, but it has {shown}. "
            "For quantities, use GDRegressor."
        )
    if len(classes) < 2:
        raise ValueError(f"A classifier needs two classes, but {name} has only one class: {shown}.")
    return classes


class Labels(NamedTuple):
    classes: Array
    y: Any  # each row's place among the classes or, if multi-label, a 0 or 1 for each class
    indicator_dtype: np.dtype[Any] | None = None  # y's own, if it is multi-label


def encode_labels(y: Any, classes: Array | None) -> Labels:
    """Return the classes, which y must show unless they are given, and y as floats.

    A Dask y stays lazy, so that it keeps the order of X's rows.
    """
    y = y.toarray() if is_sparse(y) else y if is_dask(y) else fetched(y)
    if is_multilabel(y):
        return _encode_indicators(y, _count_columns(y), classes)
    if is_dask(y):
        y = y.squeeze(axis=1) if y.ndim == 2 else y
        if y.ndim != 1:
            raise ValueError(f"y should be a 1d array, but it has {y.ndim} dimensions.")
        labels = np.asarray(fetched(y.unique() if hasattr(y, "unique") else np.unique(y)))
        classes = _sorted_classes(labels, "y") if classes is None else classes
        _find_places(labels, classes, with_rows=False)
        return Labels(classes, _map_lazily(partial(_find_places, classes=classes), y))

    if not (isinstance(y, np.ndarray) and y.ndim == 1 and y.dtype.kind != "c"):
        y = column_or_1d(y, warn=True)
    if y.dtype.kind == "O" or (y.dtype.kind == "f" and not np.isfinite(y.sum())):
        _require_present(y, "y")
    classes = _find_classes(y) if classes is None else classes
    return Labels(classes, _find_places(y, classes))


def _count_columns(y: Any) -> int:
    if names := column_names(y):
        return len(names)
    if isinstance(y, list | tuple):
        return np.size(y[0]) if y else 0
    shape = y.shape if hasattr(y, "shape") else np.asarray(y).shape
    return shape[1] if len(shape) == 2 else 1


def is_multilabel(y: Any) -> bool:
    return _count_columns(y) > 1


def _map_lazily(function: Callable[[Array], Array], y: Any) -> Any:
    """Apply a function to the chunks of a Dask array or series. It returns floats."""
    if hasattr(y, "map_blocks"):
        return y.map_blocks(function, dtype=float, meta=np.zeros(0))
    return y.map_partitions(partial(_map_series, function), meta=(y.name, float))


def _map_series(function: Callable[[Array], Array], series: Any) -> Any:
    return type(series)(function(series.to_numpy()), series.index, name=series.name)


def _encode_indicators(y: Any, k: int, classes: Array | None) -> Labels:
    if classes is not None and len(classes) != k:
        raise ValueError(f"y has {k} columns of labels, but there are {len(classes)} classes.")
    wanted = "Unknown label type: a y of several columns is multi-label, and must hold 0 or 1"
    if not is_dask(y):
        try:
            y = real_array(y, "y")
        except (TypeError, ValueError) as error:
            raise ValueError(f"{wanted}. MultiLabelBinarizer encodes lists of labels.") from error
        require_finite(y, "y")
    is_wrong = (y != 0) & (y != 1)
    if np.any(fetched(is_wrong.any())):
        raise ValueError(f"{wanted}. For several multi-class targets, use MultiOutputClassifier.")
    dtype = np.dtype(y.dtype if hasattr(y, "dtype") else np.int64)
    return Labels(np.arange(k) if classes is None else classes, y.astype(float), dtype)


def _find_classes(y: Array) -> Array:
    """Two comparisons find two classes far sooner than a sort and scikit-learn's checks do."""
    pair = y[[0, (y != y[0]).argmax()]] if len(y) else y
    if not len(y) or np.count_nonzero((y == pair[0]) ^ (y == pair[1])) < len(y):
        return _sorted_classes(y, "y")
    is_plain = pair.dtype.kind in "biuU" or set(pair.tolist()) <= {-1, 0, 1}
    return np.sort(pair) if is_plain else _sorted_classes(pair, "y")


def _find_places(labels: Array, classes: Array, with_rows: bool = True) -> Array:
    if len(classes) == 2:
        places = labels == classes[1]
        is_unknown = ~places & (labels != classes[0])
    else:
        try:
            places = np.searchsorted(classes, labels).clip(0, len(classes) - 1)
        except TypeError:  # text among numbers, or the reverse
            places = np.array([np.argmax(classes == label) for label in labels], np.intp)
        is_unknown = classes[places] != labels
    if is_unknown.any():
        row = int(is_unknown.argmax())
        raise ValueError(
            f"y has the label {labels[row : row + 1].tolist()[0]!r}{f' at row {row}' * with_rows}, "
            f"which is not among the classes {classes.tolist()}."
        )
    return places.astype(float)


def one_against_rest(labels: Labels) -> Any:
    """Return a column of 0 and 1 for each class."""
    y, places = labels.y, np.arange(len(labels.classes))
    if not hasattr(y, "to_frame"):
        return (y[:, np.newaxis] == places).astype(float)
    columns = {str(c): (y == c).astype(float) for c in places}  # a Dask series keeps its partitions
    return y.to_frame("0").assign(**columns)


def weigh_classes(class_weight: Any, labels: Labels, sample_weight: Any) -> Any:
    """Return each row's weight times its class's."""
    classes, y, indicator_dtype = labels
    if class_weight is None:
        return sample_weight
    if indicator_dtype is not None:
        raise ValueError(
            "class_weight needs one label a row. For a multi-label y, pass sample_weight, or use "
            "OneVsRestClassifier to weigh each label's rows."
        )
    if sample_weight is not None and not is_dask(y):
        weights, total = check_weights(fetched(sample_weight), len(y))
        sample_weight = weights * (total / len(y))
    weights = 1.0 + 0 * y if sample_weight is None else sample_weight + 0 * y
    if isinstance(class_weight, str) and class_weight == "balanced":
        totals = _class_totals(y, weights, len(classes))
        factors = totals.sum() / len(classes) / np.where(totals, totals, np.inf)
    elif isinstance(class_weight, Mapping):
        names = classes.tolist()
        if unknown := [label for label in class_weight if label not in names]:
            raise ValueError(
                f"class_weight has {unknown[0]!r}, which is not among the classes {names}."
            )
        given = {f"class_weight[{label!r}]": class_weight.get(label, 1.0) for label in names}
        factors = np.array([check_number(value, name, True) for name, value in given.items()])
    else:
        raise ValueError(
            f'class_weight must be a dict, "balanced" or None, but it is {class_weight!r}.'
        )
    look_up = partial(_look_up, factors)
    return weights * (_map_lazily(look_up, y) if is_dask(y) else look_up(y))


def _class_totals(y: Any, weights: Any, k: int) -> Array:
    if not is_dask(y):
        return np.bincount(y.astype(np.intp), weights, k)
    return np.array(dask.compute(*((weights * (y == c)).sum() for c in range(k))))


def _look_up(values: Array, places: Array) -> Array:
    return values[places.astype(np.intp)]
