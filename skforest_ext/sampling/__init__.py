"""Which rows each member gets."""
