"""Kernels that explain one packed tree."""
