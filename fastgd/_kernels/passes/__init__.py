"""Sums over rows: the cost and its gradient, column moments and Gram matrices."""
