"""One adapter per rival, each written as its expert would.

An adapter has any of ``gradient(X, theta, y)``, ``batch(X, y, rate)`` and
``epochs(X, y, rate, batch_size)``. Each does the untimed preparation and returns the
call to time. The descents' calls take a length and return the final ``theta``.
"""
