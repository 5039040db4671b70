"""What holds only for a quadratic cost."""
