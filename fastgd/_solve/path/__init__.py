"""Optima along a path of penalties, and their costs on held-out rows."""
