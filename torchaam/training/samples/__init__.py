"""What the stages learn from: crops of the images, views of them, and perturbed starts."""
