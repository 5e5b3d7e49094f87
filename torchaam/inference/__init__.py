"""The `AAM` that users hold: arguments, batching, the search and tracking."""
