"""Draw the README's chart: python benches/chart.py docs/performance.md docs/peers.svg.

The rates come from the page's first table that has the columns of `BARS`. The same table gives the
same file. Needs matplotlib.
"""

import argparse
import itertools
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

INK = "#1f2328"
# The column of each bar, and its colour.
BARS = {"ncfeed": "#0b62d6", "ncfeed on 4 cores": "#8db8f0", "PyTorch DataLoader": "#d9822b"}
BAR_HEIGHT = 0.27


def cells(line: str) -> list[str]:
    inner = line.strip().removeprefix("|").removesuffix("|")
    return [cell.strip(" *`") for cell in inner.split("|")]


def read_table(page: str) -> list[dict[str, str]]:
    """Each row's cells, by column."""
    lines = iter(page.splitlines())
    for line in lines:
        header = cells(line)
        if {"series", *BARS} <= set(header):
            table = itertools.takewhile(lambda line: line.lstrip().startswith("|"), lines)
            return [dict(zip(header, cells(line), strict=True)) for line in table][1:]
    raise ValueError(f"no table has the columns series, {', '.join(BARS)}")


def draw(rows: list[dict[str, str]]) -> Figure:
    figure = Figure(figsize=(7.5, 0.5 + 0.45 * len(rows)), layout="constrained")
    axes = figure.add_subplot()
    axes.set_title("GB/s from NetCDF files to the GPU", loc="left", fontweight="bold")
    for index, (column, colour) in enumerate(BARS.items()):
        places = [row + (index - 1) * BAR_HEIGHT for row in range(len(rows))]
        rates = [float(row[column]) for row in rows]
        bars = axes.barh(places, rates, BAR_HEIGHT, color=colour, label=column)
        axes.bar_label(bars, fmt="%.1f", padding=3, fontsize=8)
    axes.set_yticks(range(len(rows)), [row["series"] for row in rows])
    axes.set_xticks([])
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.tick_params(length=0)
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("page", type=Path)
    parser.add_argument("chart", type=Path)
    args = parser.parse_args()

    matplotlib.rcdefaults()
    matplotlib.rcParams.update(
        {
            # DejaVu comes with matplotlib and is the widest, so the layout holds for the others.
            "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
            "font.size": 9,
            "text.color": INK,
            "svg.fonttype": "none",
            "svg.hashsalt": "ncfeed",
        }
    )
    try:
        figure = draw(read_table(args.page.read_text(encoding="utf-8")))
        figure.savefig(args.chart, facecolor="white", metadata={"Date": None, "Creator": None})
    except (OSError, ValueError) as error:
        parser.exit(1, f"error: {error}\n")


if __name__ == "__main__":
    main()
