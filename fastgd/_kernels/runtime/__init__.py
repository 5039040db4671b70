"""Compiling, caching, SIMD and threads: the only users of numba.core and llvmlite."""
