"""learning_rate="auto" for several targets, and for softmax."""
