"""From labelled images to a model.

A constant marked "tuned" was chosen by cross-validation on the training splits of the benchmark sets.
"""
