"""Training speed by machine, with a separate panel for each data set and setting."""

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from graphrec_jax.bench.results import Group, hardware
from graphrec_jax.errors import InputError


def plot(groups: list[Group], path: str) -> None:
    heights = [0.9 + 0.3 * len(group.rows) for group in groups]
    figure = Figure(figsize=(9, sum(heights) + 0.4), layout="constrained")
    panels = figure.subplots(len(groups), squeeze=False, height_ratios=heights)[:, 0]
    for panel, (title, rows) in zip(panels, groups, strict=True):
        speeds = [row["ratings_per_second"] for row in rows]
        panel.bar_label(panel.barh(range(len(rows)), speeds), fmt="{:,.0f}", padding=3)
        names = [hardware(row) for row in rows]
        panel.set_yticks(range(len(rows)), names, parse_math=False)
        panel.set_title(title, loc="left", fontsize=10, parse_math=False)
        panel.invert_yaxis()
        panel.margins(x=0.15)
        panel.xaxis.set_major_formatter(EngFormatter())
        panel.spines[["top", "right"]].set_visible(False)
    panels[-1].set_xlabel("Training ratings per second")
    try:
        figure.savefig(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
