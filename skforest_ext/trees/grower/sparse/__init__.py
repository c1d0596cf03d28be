"""Columns that are mostly constant, of which only the rows that differ are visited."""
