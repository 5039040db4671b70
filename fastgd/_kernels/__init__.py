"""All compiled code. It imports nothing from the rest of the package but `_tuning`."""
