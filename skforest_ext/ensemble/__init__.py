"""The four estimators: input, bootstrap, members, out-of-bag scores and storage."""
