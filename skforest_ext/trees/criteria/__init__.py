"""What a split minimises."""
