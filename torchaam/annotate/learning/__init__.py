"""The model in the loop: training on the labels so far, and what it suggests."""
