"""scikit-learn's own trees."""
