"""One module per command. Its `run(settings)` does the work and returns the exit status."""
