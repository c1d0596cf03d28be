"""Cross-validation reports and the out-of-bag search, for which only public attributes count."""
