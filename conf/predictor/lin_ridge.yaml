# Direct least squares.
name: lin_ridge
ridge: auto  # times the features' mean variance; auto falls with the root of the number of images
ridge_factor: 1.0  # times what auto gives
