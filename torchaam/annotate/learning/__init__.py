"""The work in the background: training on the labels so far, checking them, and ranking the images."""
