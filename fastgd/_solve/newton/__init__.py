"""learning_rate="auto" for every loss but the squared one: methods of Newton's type."""
