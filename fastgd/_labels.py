"""Labels of any kind, as the 0 and 1 that the losses take, and the weights of their classes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import type_of_target

from ._input.checks import check_number, check_weights, fetched
from ._input.convert import Array, is_dask, non_finite_error


def check_classes(classes: Any, fitted: Array | None) -> Array:
    """Return the classes for `partial_fit`, from its argument and those of earlier calls."""
    if classes is None:
        if fitted is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        return fitted
    found = _two_classes(np.asarray(fetched(classes)).ravel(), "classes")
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


def _two_classes(labels: Array, name: str) -> Array:
    _require_present(labels, name)
    try:
        classes = np.unique(labels)
    except TypeError as error:
        raise ValueError(
            f"Unknown label type: {name} mixes labels that cannot be sorted."
        ) from error
    shown = ", ".join(map(repr, classes[:5].tolist())) + ", ..." * (len(classes) > 5)
    if (kind := type_of_target(classes)) not in ("binary", "multiclass"):
        raise ValueError(
            f"Unknown label type: {kind}. {name} must hold classes, but it has {shown}. "
            "For quantities, use GDRegressor."
        )
    if len(classes) > 2:
        raise ValueError(
            f"Only binary classification is supported, but {name} has {len(classes):,} classes: "
            f"{shown}. Wrap the estimator in sklearn.multiclass.OneVsRestClassifier."
        )
    if len(classes) < 2:
        raise ValueError(f"A classifier needs two classes, but {name} has only one class: {shown}.")
    return classes


def encode_labels(y: Any, classes: Array | None) -> tuple[Array, Any]:
    """Return the classes, which y must show unless they are given, and y as 0 and 1.

    A Dask y stays lazy, so that it keeps the order of X's rows.
    """
    if is_dask(y):
        y = y.squeeze(axis=1) if y.ndim == 2 and y.shape[1] == 1 else y
        if y.ndim != 1:
            raise ValueError(f"y should be a 1d array, but it has {y.ndim} dimensions.")
        labels = np.asarray(fetched(y.unique() if hasattr(y, "unique") else np.unique(y)))
        classes = _two_classes(labels, "y") if classes is None else classes
        _require_known(labels, classes, with_rows=False)
        return classes, (y == classes[1]).astype(float)

    y = fetched(y)
    if not (isinstance(y, np.ndarray) and y.ndim == 1 and y.dtype.kind != "c"):
        y = column_or_1d(y, warn=True)
    if y.dtype.kind == "O" or (y.dtype.kind == "f" and not np.isfinite(y.sum())):
        _require_present(y, "y")
    if classes is None:
        classes = _find_classes(y)
    else:
        _require_known(y, classes, with_rows=True)
    return classes, (y == classes[1]).astype(float)


def _find_classes(y: Array) -> Array:
    """Two comparisons find two classes far sooner than a sort and scikit-learn's checks do."""
    pair = y[[0, (y != y[0]).argmax()]] if len(y) else y
    if not len(y) or np.count_nonzero((y == pair[0]) ^ (y == pair[1])) < len(y):
        return _two_classes(y, "y")
    is_plain = pair.dtype.kind in "biuU" or set(pair.tolist()) <= {-1, 0, 1}
    return np.sort(pair) if is_plain else _two_classes(pair, "y")


def _require_known(labels: Array, classes: Array, with_rows: bool) -> None:
    is_unknown = (labels != classes[0]) & (labels != classes[1])
    if is_unknown.any():
        row = int(is_unknown.argmax())
        raise ValueError(
            f"y has the label {labels[row : row + 1].tolist()[0]!r}{f' at row {row}' * with_rows}, "
            f"which is not among the classes {classes.tolist()}."
        )


def weigh_classes(class_weight: Any, classes: Array, y: Any, sample_weight: Any) -> Any:
    """Return each row's weight times its class's, for y of 0 and 1."""
    if class_weight is None:
        return sample_weight
    if sample_weight is not None and not is_dask(y):
        weights, total = check_weights(fetched(sample_weight), len(y))
        sample_weight = weights * (total / len(y))
    weights = 1.0 + 0 * y if sample_weight is None else sample_weight + 0 * y
    if isinstance(class_weight, str) and class_weight == "balanced":
        totals = [float(fetched((weights * (y == k)).sum())) for k in (0, 1)]
        factors = [sum(totals) / 2 / total if total else 1.0 for total in totals]
    elif isinstance(class_weight, Mapping):
        labels = classes.tolist()
        if unknown := [label for label in class_weight if label not in labels]:
            raise ValueError(
                f"class_weight has {unknown[0]!r}, which is not among the classes {labels}."
            )
        factors = [
            check_number(class_weight.get(label, 1.0), f"class_weight[{label!r}]", True)
            for label in labels
        ]
    else:
        raise ValueError(
            f'class_weight must be a dict, "balanced" or None, but it is {class_weight!r}.'
        )
    return weights * (factors[0] * (1 - y) + factors[1] * y)
