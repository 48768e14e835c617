"""The inner loops: interval arithmetic in floats, and the steps of a distribution on a lattice.

They are plain Python that numba can compile, and are driven by arrays, so that one compilation
serves every claim. Interpreted and compiled, they do the same IEEE operations in the same order
(there is no fastmath, and no call of a mathematical library), and so give the same results.

An interval's ends are rounded outwards unless the operation is known to be exact, so that ties
between short numbers are decided here. NaN stands for a value that may be undefined, or that is
beyond floats. The caller then asks exact arithmetic.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

from martingauge.theory.language.floats import Array

Loop = TypeVar("Loop", bound=Callable[..., Any])
Pair = tuple[float, float]

ADD, NEG, MUL, DIV, SQRT, EXP, LOG, ABS, FLOOR, MIN, MAX, LESS, AT_MOST, AND = range(14)
#: The fields of a row of cells. The mass in column c is at the index `BASE + c`.
ROW, START, END, BASE = range(4)
#: An edge has the fields `START` and `END` too, for the columns from which it leads.
JUMP, SHIFT, LEAVES = 0, 3, 4
#: Why `advance` returned: it may go on, it has cells to be decided exactly, or it needs room.
PAUSED, UNDECIDED, FULL = range(3)
#: Work is counted in multiply-adds. An edge of a row, and an instruction, take as long as so many.
EDGE_WORK, INSTRUCTION_WORK = 60, 30
#: Work that takes about as long to interpret as it takes to load numba: half a second.
INTERPRETED_WORK = 4e6

LEAST, MOST = 2.0**-1022, 1e300  # the least normal float, and a size that is safe from overflow
NO_UNDERFLOW = 1e-290  # a product of this size has all its bits
LOG_2 = 0.6931471805599453


def down(x: float) -> float:
    """A float under every number that is within one unit in the last place of x."""
    return x * (1 - 2.0**-51 if x > 0 else 1 + 2.0**-51) - LEAST


def up(x: float) -> float:
    return -down(-x)


def _is_short(x: float) -> bool:
    """Whether x has at most 26 bits, by Veltkamp's splitting. Two such have an exact product."""
    scaled = x * (2.0**27 + 1)
    return scaled - (scaled - x) == x


def _sum(x: float, y: float) -> Pair:
    """Knuth's two-sum finds whether the sum is exact."""
    total = x + y
    part = total - x
    return (total, total) if (x - (total - part)) + (y - part) == 0 else (down(total), up(total))


def _product(x: float, y: float) -> Pair:
    z = x * y
    exact = x == 0 or y == 0 or (_is_short(x) and _is_short(y) and abs(z) > NO_UNDERFLOW)
    return (z, z) if exact else (down(z), up(z))


def _quotient(x: float, y: float) -> Pair:
    z = x / y
    exact = x == 0 or (_is_short(z) and _is_short(y) and z * y == x and abs(x) > NO_UNDERFLOW)
    return (z, z) if exact else (down(z), up(z))


def _root(x: float) -> Pair:
    z = math.sqrt(x)
    exact = x == 0 or (_is_short(z) and z * z == x and x > NO_UNDERFLOW)
    return (z, z) if exact else (down(z), up(z))


def _exp(x: float) -> Pair:
    """2^k e^r, for r = x - k log 2 and |r| < 0.35.

    r is off by under 2^-42, Taylor's polynomial by 2^-60, and Horner's rule by 2^-46.
    """
    if x == 0:
        return 1.0, 1.0
    if abs(x) > 700:
        return (0.0, 1e-300) if x < 0 else (MOST, MOST)
    k = math.floor(x / LOG_2 + 0.5)
    r, total = x - k * LOG_2, 1.0
    for j in range(14, 0, -1):
        total = 1 + total * r / j
    z = math.ldexp(total, k)
    return z * (1 - 2.0**-40), z * (1 + 2.0**-40)


def _log(x: float) -> Pair:
    """k log 2 + 2 artanh r, for x = 2^k (1 + r)/(1 - r) and |r| < 0.18.

    The series is cut at 2^-60 of its sum, and its positive terms round it by under 2^-47. Adding
    k log 2, which is 0 or nearly twice its size, at most trebles that.
    """
    m, k = math.frexp(x)
    if m < 0.7071:
        m, k = 2 * m, k - 1
    r, total = (m - 1) / (m + 1), 0.0
    for j in range(23, 0, -2):
        total = 1 / j + total * r * r
    z = k * LOG_2 + 2 * r * total
    return z - abs(z) * 2.0**-44, z + abs(z) * 2.0**-44


def _corner(op: int, x: float, y: float) -> Pair:
    return _quotient(x, y) if op == DIV else _product(x, y)


def _apply(op: int, a: float, b: float, c: float, d: float) -> Pair:
    """An operation on [a, b] and [c, d]. A condition is 0, 1, or the interval between them."""
    if op == AND and ((a == 0 and b == 0) or (c == 0 and d == 0)):
        return 0.0, 0.0
    if a != a or c != c or (op == DIV and c <= 0 <= d):
        return math.nan, math.nan
    if op == ADD:
        return _sum(a, c)[0], _sum(b, d)[1]
    if op in (MUL, DIV, AND):
        low, high = _corner(op, a, c)
        if a != b:
            x, y = _corner(op, b, c)
            low, high = min(low, x), max(high, y)
        if c != d:
            (x, y), (v, w) = _corner(op, a, d), _corner(op, b, d)
            low, high = min(low, x, v), max(high, y, w)
        return low, high
    if op == NEG:
        return -b, -a
    if op == LESS:
        return 1.0 if b < c else 0.0, 1.0 if a < d else 0.0
    if op == AT_MOST:
        return 1.0 if b <= c else 0.0, 1.0 if a <= d else 0.0
    if op == SQRT and a >= 0:
        return _root(a)[0], _root(b)[1]
    if op == ABS:
        return max(a, -b, 0.0), max(-a, b)
    if op == MIN:
        return min(a, c), min(b, d)
    if op == MAX:
        return max(a, c), max(b, d)
    if op == FLOOR:
        return a // 1, b // 1
    if op == EXP:
        return _exp(a)[0], _exp(b)[1]
    if op == LOG and a >= LEAST:
        return _log(a)[0], _log(b)[1]
    return math.nan, math.nan


def _on_block(
    code: Array, registers: Array, sizes: Array, table: Array, row: int, start: int, end: int
) -> Pair:
    """A program's enclosure over some columns of one row, at the time in register 0.

    The registers after it get the column, the row's coordinates, and the phase's statistics.
    """
    registers[1, 0], registers[1, 1] = start, end - 1
    first, last = start, end  # with no `sizes`, the columns are the phases
    for i in range(len(sizes)):
        digit = row
        if i + 1 < len(sizes):
            row, digit = divmod(row, sizes[i])
        if i:
            registers[1 + i, 0] = registers[1 + i, 1] = digit
        else:
            first, last = digit, digit + 1
    for i in range(len(table)):
        low, high = table[i, first, 0], table[i, first, 1]
        for phase in range(first + 1, last):
            low, high = min(low, table[i, phase, 0]), max(high, table[i, phase, 1])
        place = 1 + max(len(sizes), 1) + i
        registers[place, 0], registers[place, 1] = low, high
    place = len(registers) - len(code)
    for i in range(len(code)):
        x, y = code[i, 1], code[i, 2]
        low, high = _apply(
            code[i, 0], registers[x, 0], registers[x, 1], registers[y, 0], registers[y, 1]
        )
        if not -MOST < low <= high < MOST:
            low = high = math.nan
        registers[place + i, 0], registers[place + i, 1] = low, high
    return registers[-1, 0], registers[-1, 1]


def enclose(
    code: Array, registers: Array, sizes: Array, table: Array, cells: Array, found: Array
) -> None:
    """A program's enclosure `found[i]` at each of the `cells[i]`: a time, a row and a column."""
    for i in range(len(cells)):
        registers[0, 0] = registers[0, 1] = cells[i, 0]
        row, column = cells[i, 1], cells[i, 2]
        found[i, 0], found[i, 1] = _on_block(code, registers, sizes, table, row, column, column + 1)


def _lay_out(
    first: Array, edges: Array, slots: Array, rows: Array, old: int, count: int
) -> tuple[int, int]:
    """Find the rows and columns that the next step reaches. Their numbers, or -1 if too many."""
    new, reached, size = 1 - old, 0, 0
    for i in range(count):
        row = rows[old, i, ROW]
        phase = row % (len(first) - 1)
        for e in range(first[phase], first[phase + 1]):
            start = max(rows[old, i, START], edges[e, START]) + edges[e, SHIFT]
            end = min(rows[old, i, END], edges[e, END]) + edges[e, SHIFT]
            if start >= end or edges[e, LEAVES]:
                continue
            target = row + edges[e, JUMP]
            j = slots[target]  # it may be left from an earlier step
            if j < reached and rows[new, j, ROW] == target:
                start, end = min(start, rows[new, j, START]), max(end, rows[new, j, END])
            elif reached == rows.shape[1]:
                return -1, 0
            else:
                j, slots[target], reached = reached, reached, reached + 1
            rows[new, j, ROW], rows[new, j, START], rows[new, j, END] = target, start, end
    for j in range(reached):
        rows[new, j, BASE] = size - rows[new, j, START]
        size += rows[new, j, END] - rows[new, j, START]
    return reached, size


def _flow(
    first: Array,
    edges: Array,
    chances: Array,
    slots: Array,
    rows: Array,
    old: int,
    count: int,
    before: Array,
    after: Array,
    dropped: Array,
) -> int:
    """Add each cell's mass to its successors', in proportion to the chances. Returns the work."""
    work = 0
    for i in range(count):
        row = rows[old, i, ROW]
        phase = row % (len(first) - 1)
        for e in range(first[phase], first[phase + 1]):
            start = max(rows[old, i, START], edges[e, START])
            width = max(min(rows[old, i, END], edges[e, END]) - start, 0)
            work += EDGE_WORK + width
            # An index that is plainly not negative lets the compiler vectorise the loop.
            source, chance = max(rows[old, i, BASE] + start, 0), chances[e]
            if edges[e, LEAVES]:
                for k in range(width):
                    dropped[1] += chance * before[source + k]
            elif width:
                base = rows[1 - old, slots[row + edges[e, JUMP]], BASE]
                target = max(base + start + edges[e, SHIFT], 0)
                for k in range(width):
                    after[target + k] += chance * before[source + k]
    return work


def advance(
    code: Array,
    registers: Array,
    sizes: Array,
    table: Array,
    first: Array,
    edges: Array,
    chances: Array,
    margin: int,
    slots: Array,
    rows: Array,
    masses: Array,
    stops: Array,
    stopped: Array,
    dropped: Array,
    counts: Array,
    negligible: float,
    horizon: int,
    allowed: float,
) -> tuple[int, int]:
    """Take steps, up to the horizon or the `allowed` work. Returns why it ended, and the work.

    The edges of a phase are `edges[first[phase]:first[phase + 1]]`. `counts` holds the time t, the
    number of rows in `rows[t % 2]`, whose cells are in `masses[t % 2]`, and the number of `stops`.
    Those are the cells in which the program holds, whose masses move to `stopped`. A fourth field
    is -1, or the index of a mass that is left in place because the program cannot tell.
    `dropped` adds up the `negligible` masses at the ends of rows, and those that leave the chain.
    If it is `FULL`, two more `counts` are the rows and the cells that it needs.
    """
    t, count, written = counts[0], counts[1], counts[2]
    status, work = PAUSED, 0
    while t < horizon and count and work < allowed and status == PAUSED:
        old, new = t % 2, 1 - t % 2
        reached, size = _lay_out(first, edges, slots, rows, old, count)
        if reached < 0 or size > masses.shape[1] or (len(code) and written + size > len(stops)):
            status, counts[3], counts[4] = FULL, reached, size
            break
        after = masses[new]
        after[:size] = 0
        work += _flow(first, edges, chances, slots, rows, old, count, masses[old], after, dropped)
        t, count, work = t + 1, 0, work + size
        registers[0, 0] = registers[0, 1] = t
        for i in range(reached):
            row, base = rows[new, i, ROW], rows[new, i, BASE]
            start, end = rows[new, i, START], rows[new, i, END]
            # Stopped mass is gone, so the stop mostly holds only within a margin of a row's ends.
            column, width = start, end - start
            while len(code) and column < end:
                limit = min(column + width, end - margin if column < end - margin else end)
                low, high = _on_block(code, registers, sizes, table, row, column, limit)
                work += INSTRUCTION_WORK * len(code)
                if low != high and limit > column + 1:
                    at_the_start = column == start and limit - column > margin
                    width = margin if at_the_start else (limit - column) // 2
                    continue
                for k in range(column, column if low == 0 and high == 0 else limit):
                    if after[base + k] > 0:
                        stops[written, 0], stops[written, 1], stops[written, 2] = t, row, k
                        stopped[written], stops[written, 3] = after[base + k], -1
                        if low == 1 and high == 1:
                            after[base + k] = 0
                        else:
                            stops[written, 3], status = base + k, UNDECIDED
                        written += 1
                column, width = limit, end - start if limit == start + margin else 2 * width
                width = min(width, end - start)
            while start < end and after[base + start] <= negligible:
                dropped[0] += after[base + start]
                start += 1
            while start < end and after[base + end - 1] <= negligible:
                dropped[0] += after[base + end - 1]
                end -= 1
            if start < end:
                rows[new, count, ROW], rows[new, count, BASE] = row, base
                rows[new, count, START], rows[new, count, END] = start, end
                count += 1
    counts[0], counts[1], counts[2] = t if count else horizon, count, written
    return status, work


class _Tiers:
    """Interprets the loops until this process has given them enough work to repay loading numba."""

    def __init__(self) -> None:
        self.work = 0.0

    def __call__(self, loop: Loop, foreseen: float) -> Loop:
        if self.work + foreseen < INTERPRETED_WORK:
            return loop
        self.work += foreseen
        return cast(Loop, _compiled()[loop])


quickest = _Tiers()


@cache
def _compiled() -> dict[Any, Any]:
    from martingauge.theory.compiled import callable_from_kernels, kernel

    callable_from_kernels(down, up, _is_short, _sum, _product, _quotient, _root, _exp, _log)
    callable_from_kernels(_corner, _apply, _on_block, _lay_out, _flow)
    return {loop: kernel(loop) for loop in (enclose, advance)}
