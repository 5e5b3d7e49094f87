# Direct least squares.
name: lin_ridge
ridge: auto  # times the features' mean variance; auto falls with the root of the number of images
ridge_factor: 1.0  # times what auto gives
gate: true  # in a patch stage on HOG, a landmark that its patch does not show loses its vote
