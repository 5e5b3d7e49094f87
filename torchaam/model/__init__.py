"""All that fitting needs."""
