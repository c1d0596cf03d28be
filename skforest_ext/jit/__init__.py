"""What the kernels are written with: decorators, raw pointers, lanes, random numbers."""
