"""What to do about categories, text and dates, which a linear model cannot take as they are."""

import datetime
from collections.abc import Collection

import numpy as np

CATEGORIES = (
    "Encode categories with a column for each, as pandas.get_dummies and scikit-learn's "
    "OneHotEncoder do. If they are really quantities, cast them to float."
)
TEXT = (
    "Encode text with a column for each label, as pandas.get_dummies and scikit-learn's "
    "OneHotEncoder do. If it spells numbers, parse it with pandas.to_numeric."
)
DATES = (
    "Encode dates, times and durations as numbers in a unit of your choice, such as the days "
    "since a start: (dates - start) / numpy.timedelta64(1, 'D')."
)

_TIMES = datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64


def how_to_encode(kinds: Collection[type]) -> str:
    """Return the advice for values of these Python or NumPy types, or "" if there is none."""
    has_text = any(issubclass(kind, str | bytes) for kind in kinds)
    has_dates = any(issubclass(kind, _TIMES) or kind.__name__ == "Period" for kind in kinds)
    return " ".join([TEXT] * has_text + [DATES] * has_dates)
