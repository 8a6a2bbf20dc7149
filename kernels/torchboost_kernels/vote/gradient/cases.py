from collections.abc import Iterator

from ...check import Case, Draw
from . import MAX_ROW_WEIGHT, MAX_TOTAL_WEIGHT, PACK, Rows, gradient_sums, measure


def cases(draw: Draw, points: int) -> Iterator[Case]:
    weights = draw.uniform(points) * min(MAX_ROW_WEIGHT, MAX_TOTAL_WEIGHT / points)
    for packs, outputs, code_sets, columns, width in (2, 1, 1, 6, 256), (1, 3, 1, 5, 7), (1, 3, 3, 2, 16):
        codes = draw.integers(width, code_sets, columns, points)
        rows = Rows(codes, draw.integers(max(outputs, 2), points), weights, draw.integers(7, points))
        tables = 4 * draw.uniform(packs, outputs, columns, width, PACK) - 2
        tables[0, 0, 0, 1] = -2000  # past the exponential's limit, and the cap on a loss
        name = f"{outputs} output(s) on {code_sets} set(s) of columns"
        yield Case(f"gradient sums, {name}", gradient_sums, (rows, tables))
        yield Case(f"measure, {name}", measure, (rows, tables, packs * PACK - 2))
