"""What only some settings need of the grower."""
