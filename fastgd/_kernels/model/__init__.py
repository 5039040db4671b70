"""The compiled form of each loss and update rule in `fastgd._model`."""
