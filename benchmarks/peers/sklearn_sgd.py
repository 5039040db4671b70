"""scikit-learn's SGDRegressor with its checks off. It has single-sample updates only."""

import sklearn
from sklearn.linear_model import SGDRegressor


def epochs(X, y, rate, batch_size, fit_intercept=False, sample_weight=None, l2=0.0):
    if batch_size != 1:
        return None

    def call(n_epochs):
        model = SGDRegressor(
            penalty="l2" if l2 else None,
            alpha=l2,
            learning_rate="constant",
            eta0=rate,
            max_iter=n_epochs,
            tol=None,
            fit_intercept=fit_intercept,
            random_state=0,
        )
        with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
            return model.fit(X, y, sample_weight=sample_weight).coef_

    return call
