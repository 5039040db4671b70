"""Time, memory and the ratio to the reference, for every gradient and descent."""

import tracemalloc

import fastgd

from .workloads import best_time, call_for, problem

WORKS = [
    "batch_gradient",
    "stochastic_gradient",
    "minibatch_gradient 256",
    "cost",
    "batch_descent",
    "stochastic_descent",
    "minibatch_descent 10",
    "minibatch_descent 256",
]


class Calls:
    params = (WORKS, ["500x2", "100000x20", "2000000x10", "20000x1000", "1000x10000"])
    param_names = ("work", "shape")
    timeout = 300

    def setup(self, work, shape):
        self.call = call_for(fastgd, work, *problem(shape))
        self.call()

    def time_call(self, work, shape):
        self.call()

    def peakmem_call(self, work, shape):
        self.call()

    def track_extra_memory(self, work, shape):
        """Unlike the peak, this leaves out the data and the interpreter."""
        tracemalloc.start()
        self.call()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    track_extra_memory.unit = "bytes"

    def track_time_over_reference(self, work, shape):
        fast = best_time(self.call)
        return fast / best_time(call_for(fastgd.reference, work, *problem(shape)))

    track_time_over_reference.unit = "ratio"
