"""All that holds only for the squared loss: solvers on XᵀX and XXᵀ, and "auto"."""
