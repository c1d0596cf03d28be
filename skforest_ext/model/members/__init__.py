"""A model's fitted members: packed trees, or any other estimators."""
