"""From checked input to a result: options, paths, slices and the verdict."""
