"""PyTorch on fused BLAS calls, without autograd."""

import torch


def gradient(X, theta, y):
    X, theta, y = map(torch.from_numpy, (X, theta, y))
    return lambda: X.T.mv(torch.addmv(y, X, theta, beta=-1)).div_(len(y))


def _update(theta, X, y, rate):
    theta.addmv_(X.T, torch.addmv(y, X, theta, beta=-1), alpha=-rate / len(y))


def batch(X, y, rate):
    X, y = map(torch.from_numpy, (X, y))

    @torch.inference_mode()
    def call(n_updates):
        theta = X.new_zeros(X.shape[1])
        for _ in range(n_updates):
            _update(theta, X, y, rate)
        return theta

    return call


def epochs(X, y, rate, batch_size):
    X, y = map(torch.from_numpy, (X, y))

    @torch.inference_mode()
    def call(n_epochs):
        rows_first = X.contiguous()
        theta = X.new_zeros(X.shape[1])
        for _ in range(n_epochs):
            order = torch.randperm(len(y))
            batches = order.split(batch_size), y[order].split(batch_size)
            for rows, targets in zip(*batches, strict=True):
                _update(theta, rows_first.index_select(0, rows), targets, rate)
        return theta

    return call
