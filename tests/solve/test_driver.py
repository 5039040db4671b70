"""The driver, which runs any solver in slices under any monitor."""

import numpy as np
import pytest

import fastgd
from fastgd._solve import driver, selection
from fastgd._solve.batch import BatchDescent
from fastgd._solve.least_squares.gram_descent import GramDescent
from fastgd._solve.monitors import Action, Monitor
from fastgd._solve.solver import Phase, Point, Solver, Step

from ..cases import assert_close, assert_identical, gaussian

X, Y = gaussian(40, 3)
OPTIONS = {"learning_rate": 0.1, "n_iterations": 10}


class Plain(Solver[int]):
    """Batch descent in NumPy. Its state is the number of updates that it has made."""

    update_time = 1e6

    @classmethod
    def supports(cls, problem, options):
        return options.method == "batch" and isinstance(options.rate, float)

    def init(self, point, checkpoint):
        return checkpoint.get("made", 0)

    def step(self, point, state, stop, test):
        theta, thetas, every = point.theta, [], self.options.every
        for k in range(point.iteration, stop):
            if every and k % every == 0:
                thetas.append(theta)
            theta = theta - self.options.rate * X.T @ (X @ theta - Y) / len(Y)
        return Step(Point(stop, theta), state + stop - point.iteration, np.array(thetas))

    def checkpoint(self, state):
        return {"made": state}

    def name(self, state):
        return "plain descent"


@pytest.fixture
def plain(monkeypatch, tune):
    """List `Plain` as the first solver, in slices of four updates."""
    tune(slice_time=4 * Plain.update_time)
    monkeypatch.setattr(GramDescent, "supports", lambda *_: False)  # or it would take long runs
    monkeypatch.setattr(selection, "SOLVERS", [Plain, *selection.SOLVERS])


@pytest.fixture
def watch(monkeypatch):
    """Give a function that adds a monitor, and returns the list of what that sees.

    The monitor takes control every three updates, and takes each of its actions once.
    """

    def add(actions):
        seen, select = [], driver.select_monitors

        class Watcher(Monitor):
            def begin(self, solver):
                seen.append(type(solver))
                return 0.0

            def next_stop(self, start):
                return start + 3

            def accepts(self, step):
                seen.append(step.point.iteration)
                self.action = actions.pop(step.point.iteration, Action.CONTINUE)
                return self.action != "repeat"

            def observe(self):
                if self.action is KeyboardInterrupt:
                    raise KeyboardInterrupt
                return self.action

            def close(self):
                seen.append("closed")

        monkeypatch.setattr(driver, "select_monitors", lambda run: [*select(run), Watcher(run)])
        return seen

    return add


def assert_has_made(result, n_updates):
    expected = fastgd.reference.batch_descent(X, Y, learning_rate=0.1, n_iterations=n_updates)
    assert result.n_iterations == result.checkpoint["made"] == n_updates
    assert_close(result.theta, expected.theta, 1e-13)
    assert result.cost == pytest.approx(expected.cost)


@pytest.mark.usefixtures("plain")
def test_a_listed_solver_gets_a_history_and_a_checkpoint():
    result, expected = (
        gd.batch_descent(X, Y, history=3, **OPTIONS) for gd in (fastgd, fastgd.reference)
    )
    assert_has_made(result, 10)
    assert result.solver == "plain descent"
    assert_close(result.history.to_frame(), expected.history.to_frame(), 1e-13)
    assert "made" not in fastgd.minibatch_descent(X, Y, 5, **OPTIONS).checkpoint


@pytest.mark.usefixtures("plain")
def test_a_solver_without_a_test_of_its_own_still_stops_at_tol(monkeypatch):
    monkeypatch.setattr(Plain, "tests_convergence", False)
    expected = fastgd.reference.batch_descent(X, Y, learning_rate=0.1, tol=0.01)
    result = fastgd.batch_descent(X, Y, learning_rate=0.1, tol=0.01)
    assert result.converged
    assert_has_made(result, expected.n_iterations)


@pytest.mark.usefixtures("plain")
def test_a_solver_that_overflows_is_stopped_at_its_last_good_update():
    results = []
    for gd in fastgd, fastgd.reference:
        with pytest.raises(fastgd.DivergenceError, match="overflowed") as caught:
            gd.batch_descent(X, Y, learning_rate=1e9, n_iterations=100)
        results.append(caught.value.result)
    assert results[0].n_iterations == results[0].checkpoint["made"] == results[1].n_iterations
    assert_close(results[0].theta, results[1].theta, 1e-12)


@pytest.mark.parametrize(
    ("action", "stops", "n_updates"),
    [
        (Action.CONTINUE, [3, 6, 9, 10], 10),
        (Action.REFINE, [3, 6, 9, 10], 10),
        ("repeat", [3, 6, 6, 9, 10], 10),
        (Action.STOP, [3, 6], 6),
    ],
    ids=["continue", "refine", "repeat", "stop"],
)
@pytest.mark.usefixtures("plain")
def test_a_monitor_keeps_or_repeats_a_slice_or_stops_the_run(watch, action, stops, n_updates):
    seen = watch({6: action})
    assert_has_made(fastgd.batch_descent(X, Y, **OPTIONS), n_updates)
    assert seen == [Plain, *stops, "closed"]


@pytest.mark.usefixtures("plain")
def test_ctrl_c_closes_the_monitors_and_carries_the_last_whole_slice(watch):
    seen = watch({6: KeyboardInterrupt})
    with pytest.raises(KeyboardInterrupt) as caught:
        fastgd.batch_descent(X, Y, **OPTIONS)
    assert_has_made(caught.value.result, 6)
    assert seen == [Plain, 3, 6, "closed"]


def test_a_solver_that_cannot_refine_hands_its_checkpoint_to_the_next(watch, monkeypatch):
    class Rough(Plain):
        def refine(self, point, state, gradient):
            assert_close(gradient, X.T @ (X @ point.theta - Y) / len(Y), 1e-13)

    monkeypatch.setattr(driver, "select_solvers", lambda *_: [Phase(Rough, 10), Phase(Plain, 10)])
    seen = watch({6: Action.REFINE})
    assert_has_made(fastgd.batch_descent(X, Y, **OPTIONS), 10)
    assert seen == [Rough, 3, 6, Plain, 9, 10, "closed"]


@pytest.mark.parametrize("name", ["batch_descent", "minibatch_descent"])
def test_a_monitor_that_repeats_a_slice_changes_no_bit_of_a_compiled_solver(watch, name):
    options = OPTIONS | {"momentum": 0.5} | ({} if name == "batch_descent" else {"rng": 0})
    expected = getattr(fastgd, name)(X, Y, **options)
    seen = watch({6: "repeat"})
    assert_identical(getattr(fastgd, name)(X, Y, **options), expected)
    assert seen[1:] == [3, 6, 6, 9, 10, "closed"]


def test_a_solver_that_takes_over_has_slices_of_its_own_length(monkeypatch):
    """On the rows, as many updates as fit in a slice on XᵀX would hold up Ctrl-C for minutes."""
    A, b = gaussian(50_000, 4)
    lengths = {}
    for solver in GramDescent, BatchDescent:

        def step(self, point, state, stop, test, real=solver.step):
            lengths.setdefault(type(self), stop - point.iteration)
            if type(self) is BatchDescent:
                raise KeyboardInterrupt
            return real(self, point, state, stop, test)

        monkeypatch.setattr(solver, "step", step)
    with pytest.raises(KeyboardInterrupt):
        fastgd.batch_descent(A, b, learning_rate=0.5, l2=0.1, tol=0.0, n_iterations=10**9)
    assert lengths[BatchDescent] < lengths[GramDescent] / 100
