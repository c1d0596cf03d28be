"""What each feature does to the predictions, and its pictures."""
