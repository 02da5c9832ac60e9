"""Draw ncfeed beside its peers: python benches/chart.py docs/performance.md docs/peers.svg.

The rates come from the page's first table whose header starts with `| series | ncfeed |` and has
the column `PyTorch loader`. A cell is a number, a word such as `fails`, or empty. The same table
gives the same file. Needs matplotlib.
"""

import argparse
import itertools
import math
import re
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

PANELS_ACROSS = 3
INK, FAINT, BLUE, AMBER = "#1f2328", "#6e7781", "#0b62d6", "#d9a55b"


def cells(line: str) -> list[str]:
    inner = line.strip().removeprefix("|").removesuffix("|")
    return [cell.strip(" *`") for cell in inner.split("|")]


def read_table(page: str) -> tuple[list[str], list[list[str]]]:
    """The header and the rows."""
    lines = iter(page.splitlines())
    for line in lines:
        header = cells(line)
        if header[:2] == ["series", "ncfeed"] and "PyTorch loader" in header:
            table = itertools.takewhile(lambda line: line.lstrip().startswith("|"), lines)
            rows = [cells(line) for line in table][1:]
            if not rows:
                raise ValueError("the table has no rows")
            for row in rows:
                if len(row) != len(header):
                    raise ValueError(f"{row[0]} has {len(row)} cells, not {len(header)}")
            return header, rows
    raise ValueError("no table starts with `| series | ncfeed |` and has `PyTorch loader`")


def rate(cell: str) -> float | None:
    if re.fullmatch(r"\d+(\.\d+)?", cell):
        return float(cell)
    if re.search(r"\d", cell):
        raise ValueError(f"`{cell}` is neither a number nor a word")
    return None


def draw_panel(axes: Axes, columns: list[str], row: list[str]) -> None:
    axes.set_title(row[0], loc="left", fontsize=10, fontweight="bold", pad=3)
    for y, (column, cell) in enumerate(zip(columns, row[1:], strict=True)):
        ours, limit, value = column.startswith("ncfeed"), column.startswith("limit:"), rate(cell)
        if value is not None:
            fill = BLUE if ours else "white" if limit else AMBER
            axes.barh(y, value, 0.72, color=fill, edgecolor=FAINT if limit else fill, linewidth=0.7)
        axes.annotate(
            cell,
            (value or 0, y),
            xytext=(3, 0),
            textcoords="offset points",
            va="center_baseline",
            color=FAINT if limit or value is None else INK,
            fontweight="bold" if ours else "normal",
        )
    axes.set_xticks([])
    axes.set_yticks(range(len(columns)), columns)
    axes.set_ylim(len(columns) - 0.4, -0.6)
    axes.tick_params(length=0, labelleft=False)
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    axes.spines["left"].set(color=FAINT, linewidth=0.7)


def label_bars(axes: Axes) -> None:
    axes.tick_params(labelleft=True)
    for label in axes.get_yticklabels():
        label.set_color(FAINT if label.get_text().startswith("limit:") else INK)
        label.set_fontweight("bold" if label.get_text().startswith("ncfeed") else "normal")


def draw(header: list[str], rows: list[list[str]]) -> Figure:
    """A panel for each series, all on one scale."""
    columns = header[1:]
    across = min(PANELS_ACROSS, len(rows))
    down = math.ceil(len(rows) / across)
    longest = max(rate(cell) or 0 for row in rows for cell in row[1:]) or 1

    height = 0.35 + down * (0.4 + 0.175 * len(columns))
    figure = Figure(figsize=(1.4 + 2.4 * across, height))
    figure.set_layout_engine("constrained", w_pad=0.1, h_pad=0.07)
    figure.suptitle("GB/s of decoded float32 on the GPU", fontsize=11)
    for index, row in enumerate(rows):
        axes = figure.add_subplot(down, across, index + 1)
        draw_panel(axes, columns, row)
        axes.set_xlim(0, 1.2 * longest)
        if index % across == 0:
            label_bars(axes)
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
        figure = draw(*read_table(args.page.read_text(encoding="utf-8")))
        figure.savefig(args.chart, facecolor="white", metadata={"Date": None, "Creator": None})
    except (OSError, ValueError) as error:
        parser.exit(1, f"error: {error}\n")


if __name__ == "__main__":
    main()
