"""The settings that tune themselves on the out-of-bag rows."""
