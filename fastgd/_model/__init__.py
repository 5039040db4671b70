"""Losses, penalties, update rules and schedules: the mathematics, with no access to data."""
