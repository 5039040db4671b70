"""Loops of updates, each of which runs many without returning to Python."""
