"""What is particular to each library that users keep their data in."""
