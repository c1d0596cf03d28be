"""Single trees: their criteria, growing, packed form, and scikit-learn's own."""
