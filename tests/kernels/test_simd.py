"""SIMD arithmetic against NumPy. Small whole numbers keep sums exact, in any order."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastgd._kernels.runtime import simd, vectors
from fastgd._kernels.runtime.access import load, load_square, scalars, store, store_square
from fastgd._kernels.runtime.jit import kernel
from fastgd._kernels.runtime.simd import LANES

pytestmark = pytest.mark.usefixtures("no_cache_writes")

SPECIAL = [np.nan, np.inf, -np.inf, -0.0]


def whole_numbers(*shape, special=None):
    values = np.random.default_rng(shape).integers(-99, 100, shape).astype(float)
    if special is not None:
        values.flat[1 :: LANES + 2] = special
    return values


@kernel
def apply_operators(a, b, number, out):
    x, y = load(a, 0), load(b, 0)
    results = x + y, x - y, x * y, x / y, x + number, x - number, x * number, x / number
    for k in range(len(results)):
        store(out, k * LANES, results[k])


@pytest.mark.parametrize("special", [1 / 3, *SPECIAL])
def test_operators_round_as_numpy_does(special):
    a, b = np.random.default_rng(0).normal(size=(2, LANES))
    a[0] = b[1] = a[2] = b[2] = special
    out = np.empty((8, LANES))
    apply_operators(a, b, special, out.ravel())
    functions = np.add, np.subtract, np.multiply, np.divide
    with np.errstate(all="ignore"):
        assert_array_equal(out, [f(a, other) for other in (b, special) for f in functions])


@kernel
def select_lanes(values, count, index, out):
    x = load(values, 0)
    store(out[0], 0, simd.keep_first(count, x))
    store(out[1], 0, simd.drop_first(count, x))
    store(out[2], 0, simd.broadcast_lane(x, index))
    return simd.lane(x, index)


@pytest.mark.parametrize("count", [-1, *range(LANES + 2), 2**40])
def test_lanes_are_selected_and_a_masked_nan_becomes_zero(count):
    x, out, index = whole_numbers(LANES, special=np.nan), np.empty((3, LANES)), count % LANES
    assert_array_equal(select_lanes(x, count, index, out), x[index])
    is_first = np.arange(LANES) < count
    assert_array_equal(
        out, [np.where(is_first, x, 0), np.where(is_first, 0, x), [x[index]] * LANES]
    )


@kernel
def clamp(values, limits, out):
    store(out, 0, simd.clamp(load(values, 0), load(limits, 0)))


@pytest.mark.parametrize("value", [-3.0, -2.0, 0.5, 2.0, 3.0, *SPECIAL])
def test_clamp_clips_and_gives_the_limit_for_nan(value):
    limits, out = np.append(np.arange(LANES - 1.0), np.inf), np.empty(LANES)
    clamp(np.full(LANES, value), limits, out)
    assert_array_equal(out, limits if np.isnan(value) else np.clip(value, -limits, limits))


@kernel
def multiply_and_add(square, row, out):
    tile, x, numbers = load_square(square, 0), load(row, 0), scalars(row, 0)
    store_square(out[0], 0, simd.fma(tile, tile, tile))
    store_square(out[1], 0, simd.fma(x, 3.0, tile))
    store_square(out[2], 0, simd.fma(numbers, x, simd.zeros_like(numbers)))
    store(out[3], 0, simd.fma(tile[0], tile[1], x))
    store(out[3], LANES, simd.fma(3.0, x, simd.zeros_like(0)))


@pytest.mark.parametrize("special", [None, np.nan])
def test_fma_broadcasts_to_the_shape_of_its_last_argument(special):
    T, x = whole_numbers(LANES, LANES, special=special), whole_numbers(LANES)
    out = np.zeros((4, LANES, LANES))
    multiply_and_add(T.ravel(), x, out.reshape(4, -1))
    assert_array_equal(out[:3], [T * T + T, 3 * x + T, np.outer(x, x)])
    assert_array_equal(out[3, :2], [T[0] * T[1] + x, 3 * x])


@kernel
def reduce_tile(square, row, out):
    tile, x = load_square(square, 0), load(row, 0)
    store(out[0], 0, simd.add_weighted(x, x, tile))
    store(out[1], 0, simd.add_weighted(x, scalars(row, 0), tile))
    store(out[2], 0, simd.add_weighted(x, x, (tile[0], tile[1])))
    store(out[3], 0, simd.add_weighted(x, tile, tile))
    store(out[4], 0, simd.totals(tile))
    store(out[5], 0, simd.totals((tile[0], tile[1], tile[2])))
    store_square(square, 0, simd.transposed(tile))
    return simd.total(tile[0])


@pytest.mark.parametrize("special", [None, np.nan, np.inf])
def test_tiles_are_weighted_summed_and_transposed(special):
    T, x, out = whole_numbers(LANES, LANES), np.arange(1.0, LANES + 1), np.empty((6, LANES))
    T[0, 1] = special or T[0, 1]
    square, sums, terms = T.copy(), T.sum(axis=1), x[:, np.newaxis] * T
    assert_array_equal(reduce_tile(square.ravel(), x, out), sums[0])
    assert_array_equal(out[:4], [x + some.sum(axis=0) for some in (terms, terms, terms[:2], T * T)])
    assert_array_equal(out[4:], [sums, np.pad(sums[:3], (0, LANES - 3))])
    assert_array_equal(square, T.T)


@kernel
def run_loops(size, x, filled, added):
    vectors.fill(filled, size, 7.0)
    vectors.add_scaled(added, size, 3.0, x)
    return vectors.dot(x[: simd.padded(size)], added)


@pytest.mark.parametrize("size", [0, 1, LANES - 1, LANES, LANES + 1, 3 * LANES])
@pytest.mark.parametrize("special", [None, np.nan])
def test_loops_stop_at_the_end_of_the_last_vector(size, special):
    x, y = whole_numbers(4 * LANES, special=special), np.arange(4.0 * LANES)
    filled, added, is_inside = y.copy(), y.copy(), y < -(-size // LANES) * LANES
    product = run_loops(size, x, filled, added)
    assert simd.padded(size) == is_inside.sum()
    assert_array_equal(filled, np.where(is_inside, 7, y))
    assert_array_equal(added, np.where(is_inside, y + 3 * x, y))
    assert_array_equal(product, (x * added)[is_inside].sum())


@pytest.mark.parametrize("n_rows", [1, 2, 3, 100])
def test_aligned_arrays_start_on_a_cache_line(n_rows):
    arrays = simd.aligned_zeros(n_rows), simd.aligned_rows(n_rows, LANES)
    for array, shape in zip(arrays, [n_rows, (n_rows, LANES)], strict=True):
        assert_array_equal(array, np.zeros(shape), strict=True)
        assert simd.address_of(array) == array.ctypes.data
        assert array.ctypes.data % simd.CACHE_LINE == 0
