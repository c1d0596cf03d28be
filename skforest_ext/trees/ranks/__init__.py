"""X as ranks, found once for a forest, and the tables in which the grower reads them."""
