"""Frames of every library keep their names and sparsity, and what is no number is refused."""

import datetime
import pickle
from decimal import Decimal

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib.figure import Figure
from scipy import sparse

import fastgd
from fastgd import GDRegressor
from fastgd._data.sources import open_dataset
from fastgd._input.convert import FLOAT32, FLOAT64

from ..cases import assert_close

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "area": RNG.normal(3, 1, 40),
        "rooms": RNG.integers(0, 3, 40, np.int8),
        "lift": RNG.random(40) < 0.3,
        "age": RNG.integers(0, 4, 40).astype(np.float32),
    }
)
X, Y, THETA = FRAME.to_numpy(float), RNG.normal(size=40), np.array([1.0, -2, 0.5, 3])
NAMES = tuple(FRAME.columns)


def arrow(frame):
    return pa.Table.from_pandas(frame, preserve_index=False)


def with_gaps(fill, columns=NAMES):
    def convert(frame):
        stored = {}
        for name in frame.columns.intersection(columns):
            dtype = frame[name].dtype
            gap = dtype.type(fill).item() if fill == fill else fill
            stored[name] = pd.arrays.SparseArray(frame[name], fill_value=gap, kind="block")
        return frame.assign(**stored)

    return convert


IN_MEMORY = {
    "arrow table": arrow,
    "arrow chunks": lambda f: pa.concat_tables([arrow(f[:7]), arrow(f[:0]), arrow(f[7:])]),
    "arrow batch": pa.RecordBatch.from_pandas,
    "arrow floats": lambda f: arrow(f.astype(float)),
    "pandas on arrow": lambda f: arrow(f).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.from_pandas,
    "polars int128": lambda f: pl.from_pandas(f).cast({"rooms": pl.Int128}),
    "sparse": with_gaps(0),
    "partly sparse": with_gaps(0, ["lift", "rooms"]),
    "gaps of one": with_gaps(1),
    "gaps of nan": with_gaps(np.nan, ["area", "age"]),
    "mixed gaps": lambda f: with_gaps(2, ["rooms"])(with_gaps(0, ["lift"])(f)),
}


def lazy(frame):
    return dd.from_pandas(frame, npartitions=3)


@pytest.mark.parametrize("form", IN_MEMORY.values(), ids=IN_MEMORY)
def test_a_frame_gives_what_its_array_does(gd, form):
    frame = form(FRAME)
    assert gd.cost(frame, THETA, Y) == pytest.approx(gd.cost(X, THETA, Y))
    for rows in None, [3, 39, 3], slice(2, 9):
        expected = gd.minibatch_gradient(X, THETA, Y, rows)
        assert_close(gd.minibatch_gradient(frame, THETA, Y, rows), expected, 1e-13)
    expected = gd.stochastic_gradient(X[0], THETA, 1)
    assert_close(gd.stochastic_gradient(frame[:1], THETA, 1), expected, 1e-13)
    sampled = {"learning_rate": 0.01, "n_epochs": 3, "rng": 0}
    for descent, options in (gd.batch_descent, {}), (gd.stochastic_descent, sampled):
        result, clean = (descent(A, Y, fit_intercept=True, **options) for A in (frame, X))
        assert result.feature_names == NAMES
        assert_close(result.predict(frame), clean.predict(X), 1e-8)


@pytest.mark.parametrize("form", IN_MEMORY.values(), ids=IN_MEMORY)
def test_reordered_columns_are_refused(form):
    frame, reordered = form(FRAME), form(FRAME.iloc[:, ::-1])
    result, model = fastgd.batch_descent(frame, Y, history=True), GDRegressor().fit(frame, Y)
    assert tuple(model.feature_names_in_) == NAMES
    assert_close(model.predict(frame), GDRegressor().fit(X, Y).predict(X), 1e-8)
    ax = Figure().subplots()
    fastgd.plot.fit(frame, Y, result, ax=ax)
    for call in [
        result.predict,
        model.predict,
        lambda A: model.partial_fit(A, Y),
        lambda A: fastgd.batch_descent(A, Y, resume=result),
        lambda A: fastgd.plot.fit(A, Y, result, ax=ax),
        lambda A: fastgd.plot.path(result, A, Y, ax=ax),
    ]:
        with pytest.raises(ValueError, match=r"same order|column 0"):
            call(reordered)


def test_one_hot_columns_stay_sparse():
    frame = pd.get_dummies(FRAME, columns=["rooms", "age"], sparse=True)
    dataset = open_dataset(frame, Y, False, 1)
    assert dataset.X.nnz == np.count_nonzero(frame.to_numpy(float))
    assert dataset.names == tuple(frame.columns)


@pytest.mark.parametrize(
    "form", [arrow, with_gaps(0), with_gaps(1), lambda f: lazy(with_gaps(0)(f))]
)
@pytest.mark.slow_if(lambda form: form is not arrow)
def test_float32_columns_give_float32(form):
    assert fastgd.batch_descent(form(FRAME.astype("f4")), Y).theta.dtype == np.float32


@pytest.mark.parametrize("form", IN_MEMORY.values(), ids=IN_MEMORY)
def test_a_missing_value_is_placed_by_name(form):
    spoiled = form(FRAME.assign(age=FRAME["age"].mask(FRAME.index == 17)))
    for call in fastgd.batch_descent(X, Y).predict, lambda A: GDRegressor().fit(A, Y):
        with pytest.raises(ValueError, match="row 17, column 'age'"):
            call(spoiled)


def test_arrows_nulls_and_decimals():
    for nulls in [True, None], [1, None], [Decimal(1), None], pa.nulls(2):
        with pytest.raises(ValueError, match=r"missing.*column 'b'"):
            fastgd.batch_descent(pa.table({"a": [1, 2], "b": nulls}), [1, 2])
    table = pa.table({"price": [Decimal("0.5"), Decimal("1.5")]})
    for form in table, table["price"], lazy(table.to_pandas(types_mapper=pd.ArrowDtype)):
        assert fastgd.batch_descent(form, pa.array([1, 3])).theta == pytest.approx([2])


def readers():
    """Return each public way in, as a function of X with two columns and 40 rows."""
    result, model = fastgd.batch_descent(X[:, :2], Y), GDRegressor().fit(X[:, :2], Y)
    return [
        lambda A: fastgd.stochastic_descent(A, Y),
        lambda A: fastgd.cost(A, [1, 1], Y),
        lambda A: fastgd.minibatch_gradient(A, np.ones(2), Y, [0]),
        lambda A: model.fit(A, Y),
        result.predict,
    ]


ZONES = pd.Categorical(np.arange(40) % 3 * 10)
LABELS = np.array(["north", "south"] * 20, object)
DAYS = pd.date_range("2020", periods=40)
UNENCODED = {
    "integer categories": (ZONES, "categorical.*get_dummies"),
    "text categories": (pd.Categorical(LABELS), "categorical.*get_dummies"),
    "text": (np.r_[[None], LABELS[1:]], "Encode text"),
    "dates": (DAYS, "Encode dates"),
    "dates with a zone": (DAYS.tz_localize("UTC"), "Encode dates"),
    "durations": (DAYS - DAYS[0], "Encode dates"),
    "periods": (DAYS.to_period(), "Encode dates"),
}
LIBRARIES = {
    "pandas": pd.DataFrame,
    "sparse": with_gaps(0, ["rooms"]),
    "dask": lazy,
    **{name: IN_MEMORY[name] for name in ("arrow table", "arrow batch", "pandas on arrow")},
    "dask on arrow": lambda f: lazy(IN_MEMORY["pandas on arrow"](f)),
}


@pytest.mark.parametrize("form", LIBRARIES.values(), ids=LIBRARIES)
@pytest.mark.parametrize(("column", "cure"), UNENCODED.values(), ids=UNENCODED)
def test_what_is_no_number_is_named_with_a_cure(form, column, cure):
    frame = form(FRAME[["rooms"]].assign(odd=column))
    for call in readers():
        with pytest.raises(ValueError, match=f"'odd'.*{cure}"):
            call(frame)


@pytest.mark.parametrize(
    ("data", "cure"),
    [
        (pl.DataFrame({"a": LABELS, "b": LABELS}).cast(pl.Categorical), "'a' is .*, as is 'b'"),
        (pl.DataFrame({"a": Y, "b": LABELS}).cast({"b": pl.Enum(LABELS[:2])}), "'b' is categ"),
        (pl.DataFrame({"a": DAYS, "b": DAYS}), "Encode dates"),
        (pd.DataFrame({"a": ZONES, "b": ZONES}), "'a' is categorical"),
        (np.c_[Y, LABELS], "Encode text"),
        (np.c_[Y, LABELS].tolist(), "Encode text"),
        (np.c_[LABELS, LABELS].astype(str), "Encode text"),
        ([[1, datetime.date(2020, 1, 1)]] * 40, "Encode dates"),
        (np.c_[DAYS, DAYS], "Encode dates"),
        (np.array([[1.0, np.timedelta64(3, "ns")]] * 40, object), "Encode dates"),
        (da.from_array(np.c_[DAYS, DAYS]), "Encode dates"),
        (pl.LazyFrame(X[:, :2]), r"X\.collect\(\)"),
    ],
)
def test_polars_arrays_and_lists_get_the_cure_too(data, cure):
    for call in readers():
        with pytest.raises((ValueError, TypeError), match=cure):
            call(data)


@pytest.mark.parametrize(
    "series",
    [
        ZONES,
        pd.Series(ZONES, name=("zone", 1)),
        pd.CategoricalIndex(ZONES),
        pd.DataFrame({"zone": ZONES}),
        pa.array(ZONES),
        pa.chunked_array([pa.array(ZONES)]),
        pd.Series(pd.arrays.ArrowExtensionArray(pa.array(ZONES))),
        pl.Series(LABELS.tolist(), dtype=pl.Categorical),
    ],
)
def test_a_categorical_series_is_refused_in_any_role(gd, series):
    for fit in gd.batch_descent, GDRegressor().fit:
        for A, y, weights in (series, Y, None), (X, series, None), (X, Y, series):
            with pytest.raises(ValueError, match="is categorical"):
                fit(A, y, sample_weight=weights)


def test_a_lazy_y_is_pointed_to_collect():
    for fit in fastgd.batch_descent, GDRegressor().fit:
        with pytest.raises(TypeError, match=r"y\.collect\(\)"):
            fit(X, pl.LazyFrame({"y": Y}))


@pytest.mark.parametrize("dtype", [FLOAT32, FLOAT64])
@pytest.mark.parametrize(
    "form",
    [np.asarray, np.asfortranarray, pd.DataFrame, sparse.csr_array, sparse.coo_matrix, da.array],
)
@pytest.mark.slow_if(lambda dtype: dtype == FLOAT32)
def test_unpickled_data_has_the_usual_dtype_objects(form, dtype):
    given = form(X.astype(dtype)), Y.astype(dtype)
    copies = pickle.loads(pickle.dumps(given))
    dataset = open_dataset(*copies, True, 1)
    assert dataset.dtype is dtype
    assert dataset.is_blocked or dataset.X.dtype is dataset.y.dtype is dtype
    assert (fastgd.batch_descent(*copies).theta == fastgd.batch_descent(*given).theta).all()
