"""One pass of other online learners. Each returns its predictions for the test rows."""

import os
import subprocess
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.linear_model import SGDRegressor
from sklearn.preprocessing import MaxAbsScaler, StandardScaler


def vowpal_wabbit(X, y, X_test):
    def lines(matrix):
        matrix = sparse.csr_array(matrix)
        for start, end in zip(matrix.indptr, matrix.indptr[1:], strict=False):
            pairs = zip(
                matrix.indices[start:end].tolist(), matrix.data[start:end].tolist(), strict=True
            )
            yield "| " + " ".join(f"{j}:{value:.7g}" for j, value in pairs)

    rows = [*(f"{target} {line}" for target, line in zip(y, lines(X), strict=True)), *lines(X_test)]
    command = [os.environ["VOWPAL_WABBIT_PYTHON"], Path(__file__).with_name("vowpal.py")]
    return np.array(
        subprocess.check_output(command, input="\n".join(rows), text=True).split(), float
    )


def sgd_at_each_rate(X, y, X_test):
    """Yield them for each schedule, rate and scaler. Scalers and y's mean use all training rows."""
    scalers = [StandardScaler(with_mean=False), MaxAbsScaler()]
    for scaler in scalers if sparse.issparse(X) else [StandardScaler()]:
        Z, Z_test = scaler.fit_transform(X), scaler.transform(X_test)
        for schedule in "constant", "invscaling":
            for rate in np.geomspace(1e-7, 1, 15):
                model = SGDRegressor(learning_rate=schedule, eta0=rate, shuffle=False)
                predictions = model.partial_fit(Z, y - y.mean()).predict(Z_test) + y.mean()
                if not predictions.std() < 100 * y.std():
                    break
                yield predictions
