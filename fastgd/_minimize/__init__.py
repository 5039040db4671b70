"""From any function to its minimum: checks, the two ways to call it, and the verdict."""
