"""Rows that the kernels cannot read in place: memory maps, Dask collections and device arrays."""
