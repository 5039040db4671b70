"""Users' data: reading it, checking it, and the questions that a descent asks of it."""
