"""Trees as they are kept and walked."""
