"""Growing, packing and walking trees: arrays in, arrays out."""
