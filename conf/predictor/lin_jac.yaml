# Gauss-Newton, from a finite-difference Jacobian averaged over the training images.
name: lin_jac
step: 0.5  # of each difference, in standard deviations of that parameter's error
