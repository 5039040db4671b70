"""From a problem to a result: options, the choice of solver, the driver, and the solvers."""
