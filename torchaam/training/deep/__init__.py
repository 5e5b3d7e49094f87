"""What training adds for `model=deep`: the backbones, their maps of the images, and the heatmap stage."""
