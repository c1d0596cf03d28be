import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from skforest_ext.trees.packed.codec import expand, squeeze


@given(
    seed=st.integers(0, 999),
    size=st.sampled_from([0, 1, 129, 3001]),
    bits=st.integers(0, 40),
    dtype=st.sampled_from(["u1", "u2", "i4", "i8", "f4", "f8"]),
    odd=st.sampled_from([None, -1, 0.5, np.nan, -0.0]),
)
def test_squeezing_keeps_every_bit(seed, size, bits, dtype, odd):
    array = np.random.default_rng(seed).integers(0, 2**bits, (size, 2)).astype(dtype)
    if odd is not None and (array.dtype.kind == "f" or (odd == -1 and array.dtype.kind == "i")):
        array[::7] = odd
    restored = expand(squeeze(array))
    assert (restored.dtype, restored.shape, restored.tobytes()) == (
        array.dtype,
        array.shape,
        array.tobytes(),
    )
