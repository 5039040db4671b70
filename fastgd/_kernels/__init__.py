"""All compiled code. Nothing here imports from the rest of the package."""
