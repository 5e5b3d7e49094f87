"""The CPU back end: numba code with explicit vectors, which reads images and weights where they lie."""
