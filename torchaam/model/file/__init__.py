"""The model file: its schema, reading and writing it, and migrations from earlier formats."""
