"""Time calls from a Numba function against plain loops: python -m benchmarks.from_compiled."""

import fastgd

from .suites import from_compiled as suite
from .suites.workloads import best_time, problem
from .tables import print_header, print_row

WORKS = {
    fastgd.batch_gradient: suite.plain_batch_gradient,
    fastgd.cost: suite.plain_cost,
    fastgd.stochastic_gradient: suite.plain_stochastic_gradient,
}


def main():
    print_header("Speed-up over a plain loop", ["shape", *(work.__name__ for work in WORKS)])
    for shape in suite.SHAPES:
        (X, y), cells = problem(shape), []
        for pair in WORKS.items():
            rows = (X[0], y[0]) if pair[0] is fastgd.stochastic_gradient else (X, y)
            ours, plain = (best_time(suite.loop_of(function, *rows)) for function in pair)
            cells.append(f"{plain / ours:.1f}×")
        print_row([shape.replace("x", " × "), *cells])


if __name__ == "__main__":
    main()
