"""Generalised Procrustes analysis of a set of specimens.

Inside this package a point is the complex number x + iy, so that turning a shape is one product, and
mirroring it is taking its conjugate. Shapes are (N, P) complex128 on the CPU.
"""
