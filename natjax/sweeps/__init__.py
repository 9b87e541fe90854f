"""Many experiments from one command, and the report that compares them."""
