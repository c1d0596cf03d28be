"""The immutable `Model`, and its parts."""
