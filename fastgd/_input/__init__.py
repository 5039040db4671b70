"""From users' objects to checked arrays, or to a clear error. Nothing here is compiled."""
