"""The best cut of up to eight features in one node: exact, at the cost of a histogram.

Each row has a rank per lane, and a cut sends the ranks up to it to the left. Rows are summed
into cells of neighbouring ranks and the edges between cells are scored. In a small node each
distinct rank has its own cell, and that is all. In a large one a cell spans many ranks, so the
few cells whose bound beats the best edge are opened, and their rows scored one by one:

    ranks      0-3    4-7    8-11   12-15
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
from skforest_ext.trees.criteria.base import NO_GAIN, Node
from skforest_ext.trees.criteria.limits import gain_bound, split_gain
from skforest_ext.trees.grower.buffers import BLOCK_ROWS, MAX_CELLS, SMALL_NODE, Buffers
from skforest_ext.trees.grower.sorting import LOW_HALF, sort_words

_CELLS_PER_ROOT = 5.0


class Cut(NamedTuple):
    merit: float  # the gain, times the share of it that counts
    lane: int  # -1 if nothing beat the merit that the search was given
    rank: int


@inline
def _shifts_to_fit(work: Buffers, node: Node, spans: Lanes) -> Lanes:
    """By how many bits to shorten each lane's ranks to get its cell numbers.

    Scoring costs in proportion to cells, and opening to rows per cell, hence the root.
    """
    n_cells = min(int64(_CELLS_PER_ROOT * np.sqrt(node.rows.size)), MAX_CELLS)
    n_cells = min(n_cells, int64(work.histogram.room / node.n_channels) - 1)
    shifts = filled_like(spans, 0)
    for step in (16, 8, 4, 2, 1):
        shifts = where(spans >> (shifts + (step - 1)) >= n_cells, shifts + step, shifts)
    return shifts


@inline
def _place_of(node: Node, cells: Lanes) -> Lanes:
    return (cells + 1) * (node.n_channels * LANES) + lane_numbers()


@inline
def _count_lower_ranks(node: Node, ranks: Pointer, size: int, cells: Pointer) -> Lanes:
    """Give each row the number of lower ranks as its cell; return the last cell."""
    last = filled_like(ranks[0], 0)
    for i in range(size):
        rank, n_lower = ranks[i], filled_like(last, 0)
        for other in range(size):
            n_lower -= where(ranks[other] < rank, -1, 0)
        cells[i] = _place_of(node, n_lower)
        last = maximum(last, n_lower)
    return last


@inline
def _add_rows(work: Buffers, node: Node, first: int, n_rows: int, n_lanes: int) -> None:
    """Add rows to the histogram, given where in it their cells are."""
    sums, stride = work.histogram.sums, node.rows.stride
    channels, amounts = skip(work.entries.channels, first), skip(work.entries.amounts, first)
    for pair in range(node.n_entries >> 1):
        at = 2 * pair * stride
        for i in range(at, at + n_rows):
            both = skip(sums, channels[i] * LANES), skip(sums, channels[i + stride] * LANES)
            cells = skip(work.histogram.cells, (i - at) * LANES)
            add_at(both, cells, (amounts[i], amounts[i + stride]), n_lanes)
    last = (node.n_entries - 1) * stride
    for i in range(n_rows * (node.n_entries & 1)):
        own, cells = skip(sums, channels[last + i] * LANES), skip(work.histogram.cells, i * LANES)
        add_at((own,), cells, (amounts[last + i],), n_lanes)
    for i in range(n_rows * (node.n_channels - node.n_target_channels)):
        counts = skip(sums, node.n_target_channels * LANES)
        add_at((counts,), skip(work.histogram.cells, i * LANES), (1.0,), n_lanes)


@inline
def _best_edges(
    work: Buffers, node: Node, n_cells: int, last_cells: Lanes, signs: Lanes
) -> tuple[Lanes, Lanes]:
    """Turn the histogram into running sums. Per lane: the best gain, and the cell it follows."""
    sums, width = as_lanes(work.histogram.sums), node.n_channels
    for i in range(2 * width, (n_cells + 1) * width):
        sums[i] += sums[i - width]
    total = skip(sums, n_cells * width)
    best_gains, best_cells = filled_like(sums[0], NO_GAIN), filled_like(sums[0], 0.0)
    for cell in range(n_cells - 1):
        gains = split_gain(node, skip(sums, (cell + 1) * width), total, signs)
        better = (gains > best_gains) & (last_cells > np.float64(cell))
        best_gains = where(better, gains, best_gains)
        best_cells = where(better, np.float64(cell), best_cells)
    return best_gains, best_cells


@inline
def _mark_open_cells(work: Buffers, node: Node, n_cells: int, lanes: int, to_beat: Lanes) -> int:
    """Note in which of `lanes` each cell may hide a better cut; return those with any."""
    sums, width = as_lanes(work.histogram.sums), node.n_channels
    total, any_open = skip(sums, n_cells * width), 0
    for cell in range(n_cells):
        bounds = gain_bound(node, skip(sums, cell * width), skip(sums, (cell + 1) * width), total)
        work.histogram.open_lanes[cell] = lane_bits(bounds > to_beat) & lanes
        any_open |= work.histogram.open_lanes[cell]
    return any_open


@inline
def _copy_cell(work: Buffers, node: Node, cell: int, lane: int, out: Pointer) -> None:
    for channel in range(node.n_channels):
        out[channel] = work.histogram.sums[(cell * node.n_channels + channel) * LANES + lane]


@inline
def add_row(work: Buffers, node: Node, i: int, sums: Pointer) -> None:
    """To sums by channel."""
    for entry in range(node.n_entries):
        at = entry * node.rows.stride + i
        sums[work.entries.channels[at]] += work.entries.amounts[at]
    for channel in range(node.n_target_channels, node.n_channels):
        sums[channel] += 1.0


@inline
def _search_open_cells(
    work: Buffers,
    node: Node,
    ranks: Pointer,
    lane: int,
    shift: int,
    idle: float,
    sign: float,
    best: Cut,
) -> Cut:
    lowest, n_picked = int64(work.batch.lowest[lane]), 0
    for i in range(node.rows.size):
        rank = ranks[i * LANES + lane] - lowest
        work.histogram.open_rows[n_picked] = rank << 32 | i
        n_picked += (work.histogram.open_lanes[rank >> shift] >> lane) & 1
    span = work.batch.highest[lane] - lowest
    picked = sort_words(work.histogram.open_rows, n_picked, span, work.sorting)

    current_cell = -1
    for place in range(n_picked - 1):
        rank, i, next_rank = picked[place] >> 32, picked[place] & LOW_HALF, picked[place + 1] >> 32
        if rank >> shift != current_cell:
            current_cell = rank >> shift
            _copy_cell(work, node, current_cell, lane, work.histogram.left)
        add_row(work, node, i, work.histogram.left)
        if next_rank != rank:
            gain = split_gain(node, work.histogram.left, work.histogram.total, sign)
            merit = (gain - idle) * work.batch.credits[lane]
            if merit > best.merit:
                best = Cut(merit, lane, rank + lowest)
    return best


@inline
def best_cut_in_lanes(
    work: Buffers, node: Node, ranks: Pointer, n_lanes: int, lanes: int, to_beat: float
) -> Cut:
    rank_lanes, cells = as_lanes(ranks), as_lanes(work.histogram.cells)
    lowest = as_lanes(work.batch.lowest)[0]
    spans = as_lanes(work.batch.highest)[0] - lowest
    is_small = node.rows.size <= SMALL_NODE
    by_order = is_small and lane_bits(spans >= node.rows.size) != 0
    shifts = filled_like(spans, 0) if is_small else _shifts_to_fit(work, node, spans)
    last_cells = (
        _count_lower_ranks(node, rank_lanes, node.rows.size, cells) if by_order else spans >> shifts
    )
    n_cells = node.rows.size if by_order else largest_lane(last_cells) + 1

    sums = as_lanes(work.histogram.sums)
    for i in range((n_cells + 1) * node.n_channels):
        sums[i] = filled_like(sums[0], 0.0)
    for first in range(0, node.rows.size, BLOCK_ROWS):
        n_rows = min(BLOCK_ROWS, node.rows.size - first)
        if not by_order:
            for i in range(n_rows):
                cells[i] = _place_of(node, (rank_lanes[first + i] - lowest) >> shifts)
        _add_rows(work, node, first, n_rows, n_lanes)

    signs = node.extras.signs_of(work.batch.features, n_lanes)
    gains, edges = _best_edges(work, node, n_cells, last_cells, signs)
    _copy_cell(work, node, n_cells, 0, work.histogram.total)
    idle = node.criterion.idle_gain(node, work.histogram.total)
    credits = as_lanes(work.batch.credits)[0]
    gains = where((lanes >> lane_numbers()) & 1 == 1, (gains - idle) * credits, NO_GAIN)
    gain, winner, rank = to_beat, -1, 0
    if largest_lane(gains) > to_beat:
        gain = largest_lane(gains)
        winner = lowest_bit(lane_bits(gains == gain))
        edge = int64(lane_of(edges, winner))
        if by_order:
            end = (edge + 2) * node.n_channels * LANES
            for i in range(node.rows.size):
                is_left = work.histogram.cells[i * LANES + winner] < end
                rank = max(rank, where(is_left, ranks[i * LANES + winner], 0))
        else:
            rank = work.batch.lowest[winner] + ((edge + 1) << lane_of(shifts, winner)) - 1
    best = Cut(gain, winner, rank)

    coarse_lanes = lane_bits(shifts > 0) & lanes
    if coarse_lanes:
        open_lanes = _mark_open_cells(work, node, n_cells, coarse_lanes, gain / credits + idle)
        while open_lanes:
            lane = lowest_bit(open_lanes)
            open_lanes &= open_lanes - 1
            best = _search_open_cells(
                work,
                node,
                ranks,
                lane,
                int64(lane_of(shifts, lane)),
                idle,
                lane_of(signs, lane),
                best,
            )
    return best
