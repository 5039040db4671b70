"""`minimize` for any function: problem.py checks, driver.py runs, and diagnostics.py reports."""
