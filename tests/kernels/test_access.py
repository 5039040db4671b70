"""SIMD loads and stores against NumPy's indexing."""

import numpy as np
import pytest
from numba import types
from numpy.testing import assert_array_equal

from fastgd._kernels.runtime import access
from fastgd._kernels.runtime.access import NARROW, load, store
from fastgd._kernels.runtime.jit import MATRIX, OUT, STRIDED, kernel, unchecked_kernel
from fastgd._kernels.runtime.simd import LANES

pytestmark = pytest.mark.usefixtures("no_cache_writes")

FLOAT64 = np.dtype(np.float64)
INTEGER = types.int64
ROWS = 4, 0, 4
WIDTH = 2 * LANES + 3


@pytest.fixture(params=["float32", "float64"])
def dtype(request):
    return np.dtype(request.param)


def sample(shape, dtype=FLOAT64):
    values = np.random.default_rng(shape).normal(size=shape).astype(dtype)
    values.flat[3::11] = np.nan
    return values


def pad(values, size=LANES):
    """Append zeros along the last axis."""
    return np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, size - values.shape[-1])])


@kernel
def copy_vectors(values, start, out):
    store(out[0], start, load(values, start))
    store(out[1], start, 2.5)
    access.store_square(out[2], start, access.load_square(values, start))
    return access.scalars(values, start)


@pytest.mark.parametrize("start", [0, 1, LANES + 1])
def test_vectors_need_no_alignment_and_stores_touch_nothing_else(start):
    x = sample(LANES * (LANES + 2))
    out, expected = np.ones((2, 3, x.size))
    vector, square = slice(start, start + LANES), slice(start, start + LANES**2)
    expected[0, vector], expected[1, vector], expected[2, square] = x[vector], 2.5, x[square]
    assert_array_equal(copy_vectors(x, start, out), x[vector])
    assert_array_equal(out, expected)


@unchecked_kernel(MATRIX, INTEGER, INTEGER, INTEGER, OUT)
def read_rows(X, start, end, ones, out):
    whole, tails = access.load_rows(X, ROWS, start), access.load_tails(X, ROWS, start, end, ones)
    for k in range(len(ROWS)):
        store(out, k * LANES, whole[k])
        store(out, (len(ROWS) + k) * LANES, tails[k])


@pytest.mark.parametrize("rows", [np.s_[:], np.s_[::2], np.s_[::-1]], ids=str)
def test_rows_and_their_tails_are_loaded_at_any_stride(dtype, rows):
    X, out = sample((10, WIDTH), dtype)[rows, 1:], np.empty((2, len(ROWS), LANES))
    for start, length, ones in np.ndindex(3, LANES, 2):
        if start + length:
            read_rows[dtype, FLOAT64](X, start, start + length, ones, out.ravel())
            tails = pad(X[ROWS, start : start + length])
            tails[:, length] = ones
            assert_array_equal(out, [X[ROWS, start : start + LANES], tails])


@unchecked_kernel(MATRIX, INTEGER, OUT)
def take_column(X, column, out):
    access.prefetch(X, (-(2**40), 0, 2**40), column)
    access.prefetch(None, ROWS, column)
    store(out, 0, access.take(X, ROWS, column))


@pytest.mark.parametrize("view", [np.asarray, np.asfortranarray, lambda X: X[::-2, ::3]])
def test_take_loads_a_column_in_any_layout_and_prefetch_is_harmless(dtype, view):
    X, out = view(sample((10, WIDTH), dtype)), np.empty(LANES)
    for column in range(X.shape[1]):
        take_column[dtype, FLOAT64](X, column, out)
        assert_array_equal(out, pad(X[ROWS, column]))


@unchecked_kernel(STRIDED, INTEGER, INTEGER, INTEGER, OUT)
def take_items(values, first, step, count, out):
    store(out, 0, access.take_strided(values, first, step, count))
    store(out, LANES, access.take(values, ROWS, 0))


@pytest.mark.parametrize("stride", [1, 2, -1, 0])
@pytest.mark.parametrize("step", [1, 3, -1])
def test_take_strided_repeats_the_last_of_a_short_run(dtype, stride, step):
    x, out = sample(10 * LANES, dtype), np.empty((2, LANES))
    x = x[::stride] if stride else np.broadcast_to(x[0], x.shape)
    for count in range(1, LANES + 2):
        take_items[dtype, FLOAT64](x, LANES, step, count, out.ravel())
        run = LANES + step * np.minimum(np.arange(LANES), count - 1)
        assert_array_equal(out, [x[run], pad(x[list(ROWS)])])


@kernel
def take_number(number, out):
    store(out, 0, access.take(number, ROWS, 0))


def test_a_number_is_taken_as_a_constant_array():
    out = np.empty(LANES)
    take_number(2.5, out)
    assert_array_equal(out, 2.5)


@kernel
def read_columns(X, row, out):
    columns = access.load_columns(X, row)
    for j in range(NARROW):
        store(out, j * LANES, columns[j])


@pytest.mark.parametrize("d", range(1, NARROW + 1))
def test_narrow_rows_are_loaded_as_columns(dtype, d):
    X, out = sample((LANES + 3, d), dtype), np.empty((NARROW, LANES))
    for row in 0, 3:
        read_columns(X, row, out.ravel())
        assert_array_equal(out.T, pad(X[row : row + LANES], NARROW))


@kernel
def put_tile(values, start, count, X, x):
    tile = load(values, 0), load(values, LANES), load(values, 2 * LANES)
    access.put(X, ROWS, start, count, tile)
    access.put(x, (0,), start, count, (tile[0],))


@pytest.mark.parametrize("count", range(1, LANES + 1))
def test_put_writes_only_the_asked_lanes_and_the_first_of_a_repeated_row(dtype, count):
    tile, (out, expected) = sample((3, LANES)), np.ones((2, 11, WIDTH), dtype)
    for start in 1, WIDTH - count:
        put_tile(tile.ravel(), start, count, out[::2], out[1])
        expected[[8, 0, 1], start : start + count] = tile[[0, 1, 0], :count]
        assert_array_equal(out, expected)


@kernel
def make_indices(array, first, step, count):
    run = access.indices(6, first, step, count)
    return run, access.shifted(run, 5), access.look_up(array, run), access.halves(run)


@pytest.mark.parametrize("count", [1, 2, 6, 7])
@pytest.mark.parametrize("step", [0, 1, 3, -2])
def test_tuples_of_indices(count, step):
    array, expected = np.arange(100, 200)[::2], 12 + step * np.minimum(np.arange(6), count - 1)
    run, shifted, items, halves = make_indices(array, 12, step, count)
    assert_array_equal([run, shifted, items], [expected, expected + 5, array[expected]])
    assert halves == (run[:3], run[3:])


@kernel
def write_through(address):
    matrix, flat = access.floats_at(address, (2, 3)), access.floats_at(address, (6,))
    matrix[1, 1], flat[2] = -1.0, -2.0
    return matrix.shape + matrix.strides + flat.shape + flat.strides


def test_floats_at_views_memory_in_c_order():
    memory = np.zeros(7)
    assert write_through(memory.ctypes.data) == (2, 3, 24, 8, 6, 8)
    assert memory.tolist() == [0, 0, -2, 0, -1, 0, 0]
