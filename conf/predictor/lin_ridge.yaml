# Direct least squares.
name: lin_ridge
ridge: auto  # times the features' mean variance; auto falls with the root of the number of images
