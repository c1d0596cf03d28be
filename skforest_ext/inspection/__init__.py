"""Why a forest works: convergence, strength and correlation, variance, importance."""
