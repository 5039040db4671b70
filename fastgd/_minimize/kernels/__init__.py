"""The loops of `minimize`. They run compiled for @njit functions, and otherwise in Python."""
