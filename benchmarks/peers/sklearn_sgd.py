"""scikit-learn's SGDRegressor with its checks off. It has single-row updates only."""

import sklearn
from sklearn.linear_model import SGDRegressor


def epochs(X, y, rate, batch_size):
    if batch_size != 1:
        return None

    def call(n_epochs):
        model = SGDRegressor(
            penalty=None,
            learning_rate="constant",
            eta0=rate,
            max_iter=n_epochs,
            tol=None,
            fit_intercept=False,
            random_state=0,
        )
        with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
            return model.fit(X, y).coef_

    return call
