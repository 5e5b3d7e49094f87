"""Ways to run a cascade."""
