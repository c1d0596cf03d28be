"""The nodes that wait to be split: a stack, and for `max_leaf_nodes` a heap of the best splits."""

from typing import NamedTuple

import numpy as np
from numba import int64

from skforest_ext.jit.compiler import inline
from skforest_ext.jit.pointers import Pointer, skip


@inline
def push(stack: Pointer, top: int, slot: int, start: int, size: int, depth: int) -> None:
    frame = skip(stack, 4 * top)
    frame[0], frame[1], frame[2], frame[3] = slot, start, size, depth


@inline
def pop(stack: Pointer, top: int) -> tuple[int, int, int, int]:
    frame = skip(stack, 4 * top)
    return int64(frame[0]), int64(frame[1]), int64(frame[2]), int64(frame[3])


class Queue(NamedTuple):
    """Splits whose rows are divided, but whose children are not yet part of the tree."""

    heap: np.ndarray  # its size, and then the slots
    gains: np.ndarray  # by slot
    frames: np.ndarray  # by slot: how many rows go left, and the start, size and depth


@inline
def enqueue(queue: Queue, slot: int, gain: float) -> None:
    heap, queue.gains[slot] = queue.heap, gain
    heap[0] += 1
    place = heap[0]
    while place > 1 and queue.gains[heap[place >> 1]] < gain:
        heap[place], place = heap[place >> 1], place >> 1
    heap[place] = slot


@inline
def dequeue(queue: Queue) -> int:
    heap, gains, place = queue.heap, queue.gains, 1
    best, last = heap[1], heap[heap[0]]
    heap[0] -= 1
    while 2 * place <= heap[0]:
        child = 2 * place
        child += child < heap[0] and gains[heap[child + 1]] > gains[heap[child]]
        if gains[heap[child]] <= gains[last]:
            break
        heap[place], place = heap[child], child
    heap[place] = last
    return best
