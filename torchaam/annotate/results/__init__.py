"""The end of a project: fitting the remaining images, and writing the model and the results."""
