"""The CUDA back end: Triton kernels for features and poses, torch for products, and graphs to launch them."""
