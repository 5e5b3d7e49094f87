"""Generated images with their landmarks."""
