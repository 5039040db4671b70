"""Datasets: the sums that solvers need of the rows. Nothing here depends on a solver."""
