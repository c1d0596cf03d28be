"""Sorting inside the grower: words with a rank in their high half."""

from skforest_ext.jit.compiler import inline
from skforest_ext.jit.pointers import Pointer
from skforest_ext.trees.grower.buffers import RADIX_BITS, Sorting

LOW_HALF = 2**32 - 1
_INSERTION_LIMIT = 48
_RADIX = 2**RADIX_BITS


@inline
def sort_words(words: Pointer, n_words: int, top_rank: int, buffers: Sorting) -> Pointer:
    """Sort by ranks in [0, `top_rank`], stably. The result is in `words` or in the spare."""
    if n_words <= _INSERTION_LIMIT:
        for i in range(1, n_words):
            word, place = words[i], i
            while place > 0 and words[place - 1] > word:
                words[place] = words[place - 1]
                place -= 1
            words[place] = word
        return words
    shift, spare, counts = 32, buffers.spare, buffers.counts
    while top_rank:
        for digit in range(_RADIX):
            counts[digit] = 0
        for i in range(n_words):
            counts[(words[i] >> shift) & (_RADIX - 1)] += 1
        place = 0
        for digit in range(_RADIX):
            counts[digit], place = place, place + counts[digit]
        for i in range(n_words):
            digit = (words[i] >> shift) & (_RADIX - 1)
            spare[counts[digit]] = words[i]
            counts[digit] += 1
        words, spare = spare, words
        shift += RADIX_BITS
        top_rank >>= RADIX_BITS
    return words
