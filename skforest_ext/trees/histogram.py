"""The best cut of up to eight features in one node: exact, at the cost of a histogram.

Each row has a key per lane, and a cut sends the keys up to it to the left. Rows are summed
into cells of neighbouring keys and the edges between cells are scored. In a small node each
distinct key has its own cell, and that is all. In a large one a cell spans many keys, so the
few cells whose bound beats the best edge are opened, and their rows scored one by one:

    keys      0-3    4-7    8-11   12-15
    edge gain     2      9      4
    bound      3      11     8      5       only 4-7 can hold a gain above 9

The histogram is indexed [cell + 1][channel][lane], and holds running sums.
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from skforest_ext.jit.compiler import inline
from skforest_ext.jit.lanes import (
    LANES,
    Lanes,
    add_at,
    as_lanes,
    filled_like,
    lane_bits,
    lane_numbers,
    lane_of,
    largest_lane,
    lowest_bit,
    maximum,
    where,
)
from skforest_ext.jit.pointers import Pointer, skip
from skforest_ext.trees.criteria import NO_GAIN, gain_bound, split_gain
from skforest_ext.trees.sorting import LOW_HALF, sort_words
from skforest_ext.trees.workspace import BLOCK_ROWS, MAX_CELLS, SMALL_NODE, Node, Workspace

_CELLS_PER_ROOT = 7.0


class Cut(NamedTuple):
    gain: float
    lane: int  # -1 if nothing beat the gain that the search was given
    key: int


@inline
def _shifts_to_fit(work: Workspace, node: Node, spans: Lanes) -> Lanes:
    """By how many bits to shorten each lane's keys to get its cell numbers.

    Scoring costs in proportion to cells, and opening to rows per cell, hence the root.
    """
    n_cells = int64(_CELLS_PER_ROOT * np.sqrt(node.size))
    n_cells = min(n_cells, MAX_CELLS, work.cell_room // node.n_channels - 1)
    shifts = filled_like(spans, 0)
    for step in (16, 8, 4, 2, 1):
        shifts = where(spans >> (shifts + (step - 1)) >= n_cells, shifts + step, shifts)
    return shifts


@inline
def _count_lower_keys(keys: Pointer, size: int, cells: Pointer) -> Lanes:
    """Give each row the number of lower keys as its cell; return the last cell."""
    last = filled_like(keys[0], 0)
    for i in range(size):
        key, n_lower = keys[i], filled_like(last, 0)
        for other in range(size):
            n_lower -= where(keys[other] < key, -1, 0)
        cells[i] = n_lower
        last = maximum(last, n_lower)
    return last


@inline
def _add_rows(work: Workspace, node: Node, first: int, n_rows: int, n_lanes: int) -> None:
    """Add rows to the histogram, given their cells in `work.cells`."""
    cells = as_lanes(work.cells)
    for i in range(n_rows):
        cells[i] = (cells[i] + 1) * (node.n_channels * LANES) + lane_numbers()
    for entry in range(node.n_entries):
        channels = skip(work.channels, entry * work.capacity + first)
        amounts = skip(work.amounts, entry * work.capacity + first)
        for i in range(n_rows):
            sums = skip(work.histogram, channels[i] * LANES)
            add_at(sums, skip(work.cells, i * LANES), amounts[i], n_lanes)


@inline
def _best_edges(
    work: Workspace, node: Node, n_cells: int, last_cells: Lanes
) -> tuple[Lanes, Lanes]:
    """Turn the histogram into running sums. Per lane: the best gain, and the cell it follows."""
    sums, width = as_lanes(work.histogram), node.n_channels
    for channel in range(width):
        running = sums[channel]
        for cell in range(1, n_cells + 1):
            running += sums[cell * width + channel]
            sums[cell * width + channel] = running
    total = skip(sums, n_cells * width)
    best_gains, best_cells = filled_like(sums[0], NO_GAIN), filled_like(sums[0], 0.0)
    for cell in range(n_cells - 1):
        gains = split_gain(node, skip(sums, (cell + 1) * width), total)
        better = (gains > best_gains) & (last_cells > np.float64(cell))
        best_gains = where(better, gains, best_gains)
        best_cells = where(better, np.float64(cell), best_cells)
    return best_gains, best_cells


@inline
def _mark_open_cells(work: Workspace, node: Node, n_cells: int, lanes: int, to_beat: float) -> int:
    """Note in which of `lanes` each cell may hide a better cut; return those with any."""
    sums, width = as_lanes(work.histogram), node.n_channels
    total, any_open = skip(sums, n_cells * width), 0
    for cell in range(n_cells):
        bounds = gain_bound(node, skip(sums, cell * width), skip(sums, (cell + 1) * width), total)
        work.open_lanes[cell] = lane_bits(bounds > to_beat) & lanes
        any_open |= work.open_lanes[cell]
    return any_open


@inline
def _copy_cell(work: Workspace, node: Node, cell: int, lane: int, out: Pointer) -> None:
    for channel in range(node.n_channels):
        out[channel] = work.histogram[(cell * node.n_channels + channel) * LANES + lane]


@inline
def _search_open_cells(
    work: Workspace, node: Node, keys: Pointer, lane: int, shift: int, best: Cut
) -> Cut:
    lowest, n_picked = int64(work.lowest_keys[lane]), 0
    for i in range(node.size):
        key = keys[i * LANES + lane] - lowest
        work.picked[n_picked] = key << 32 | i
        n_picked += (work.open_lanes[key >> shift] >> lane) & 1
    span = work.highest_keys[lane] - lowest
    picked = sort_words(work.picked, n_picked, span, work.sort_spare, work.sort_counts)

    current_cell = -1
    for place in range(n_picked - 1):
        key, i, next_key = picked[place] >> 32, picked[place] & LOW_HALF, picked[place + 1] >> 32
        if key >> shift != current_cell:
            current_cell = key >> shift
            _copy_cell(work, node, current_cell, lane, work.left_sums)
        for entry in range(node.n_entries):
            at = entry * work.capacity + i
            work.left_sums[work.channels[at]] += work.amounts[at]
        if next_key != key:
            gain = split_gain(node, work.left_sums, work.total_sums)
            if gain > best.gain:
                best = Cut(gain, lane, key + lowest)
    return best


@inline
def best_cut(
    work: Workspace, node: Node, keys: Pointer, n_lanes: int, lanes: int, to_beat: float
) -> Cut:
    """The best cut in the lanes whose bits are set in `lanes`, all below `n_lanes`.

    Leaves the node's sums by channel in `work.total_sums`.
    """
    key_lanes, cells = as_lanes(keys), as_lanes(work.cells)
    lowest = as_lanes(work.lowest_keys)[0]
    spans = as_lanes(work.highest_keys)[0] - lowest
    is_small = node.size <= SMALL_NODE
    by_order = is_small and lane_bits(spans >= node.size) != 0
    shifts = filled_like(spans, 0) if is_small else _shifts_to_fit(work, node, spans)
    last_cells = _count_lower_keys(key_lanes, node.size, cells) if by_order else spans >> shifts
    n_cells = node.size if by_order else largest_lane(last_cells) + 1

    sums = as_lanes(work.histogram)
    for i in range((n_cells + 1) * node.n_channels):
        sums[i] = filled_like(sums[0], 0.0)
    for first in range(0, node.size, BLOCK_ROWS):
        n_rows = min(BLOCK_ROWS, node.size - first)
        if not by_order:
            for i in range(n_rows):
                cells[i] = (key_lanes[first + i] - lowest) >> shifts
        _add_rows(work, node, first, n_rows, n_lanes)

    gains, edges = _best_edges(work, node, n_cells, last_cells)
    _copy_cell(work, node, n_cells, 0, work.total_sums)
    gains = where((lanes >> lane_numbers()) & 1 == 1, gains, NO_GAIN)
    gain, winner, key = to_beat, -1, 0
    if largest_lane(gains) > to_beat:
        gain = largest_lane(gains)
        winner = lowest_bit(lane_bits(gains == gain))
        edge = int64(lane_of(edges, winner))
        if by_order:
            end = (edge + 2) * node.n_channels * LANES
            for i in range(node.size):
                is_left = work.cells[i * LANES + winner] < end
                key = max(key, where(is_left, keys[i * LANES + winner], 0))
        else:
            key = work.lowest_keys[winner] + ((edge + 1) << lane_of(shifts, winner)) - 1
    best = Cut(gain, winner, key)

    coarse_lanes = lane_bits(shifts > 0) & lanes
    if coarse_lanes:
        open_lanes = _mark_open_cells(work, node, n_cells, coarse_lanes, gain)
        while open_lanes:
            lane = lowest_bit(open_lanes)
            open_lanes &= open_lanes - 1
            best = _search_open_cells(work, node, keys, lane, int64(lane_of(shifts, lane)), best)
    return best
