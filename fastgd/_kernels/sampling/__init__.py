"""The order in which stochastic and mini-batch descent visit the rows."""
