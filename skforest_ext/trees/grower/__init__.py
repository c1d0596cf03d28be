"""This package's own grower."""
