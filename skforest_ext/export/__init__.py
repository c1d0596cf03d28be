"""A fitted model in other libraries' forms."""
