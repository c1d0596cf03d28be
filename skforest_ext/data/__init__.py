"""The user's X and y as numbers, and back."""
