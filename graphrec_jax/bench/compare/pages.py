"""A summary as tables of text, Markdown, LaTeX, CSV and a plot. Users' labels stay text."""

import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd
lazy from matplotlib.figure import Figure

from graphrec_jax.bench.compare.scores import ALL

NAMES = {
    "mae": "MAE of mean",
    "median_mae": "MAE of median",
    "rmse": "RMSE of mean",
    "log_loss": "log loss",
    "calibration_error": "calibration error",
    "ndcg": "nDCG@10",
    "recall": "recall@10",
    "hit_rate": "hit rate@10",
    "coverage": "coverage",
    "seconds": "seconds",
}
_SECTIONS = {  # each fits a terminal
    "errors": ("mae", "median_mae", "rmse"),
    "lists, whose scorer all rating models share": ("ndcg", "recall", "hit_rate", "coverage"),
    "distributions and training time": ("log_loss", "calibration_error", "seconds"),
}
_LATEX = {c: f"\\{c}" for c in "&%$#_{}"} | {
    **{c: f"${c}$" for c in "<>|"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"±": r"$\pm$", "[": "{[}", "]": "{]}", "*": "{*}"},
}


class Page(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


def spread(row: Mapping[Any, Any], metric: str) -> str:
    """The mean, and the deviation if there is one."""
    form = ".1f" if metric == "seconds" else ".4f"
    numbers = row.get(metric), row.get(f"{metric}_std")
    return " ± ".join(format(number, form) for number in numbers if pd.notna(number))


def difference(row: Mapping[Any, Any], metric: str) -> str:
    """The difference from the first model, and its interval if there is one."""
    change, low, high = (row.get(f"{metric}_{name}") for name in ("diff", "low", "high"))
    bounds = f" [{low:+.4f}, {high:+.4f}]" if pd.notna(low) else ""
    return f"{change:+.4f}{bounds}" if pd.notna(change) else ""


def pages(summary: pd.DataFrame) -> Iterator[Page]:
    for title, table in summary.groupby("data", sort=False):
        every = table.dropna(axis=1, how="all").to_dict("records")
        whole = [row for row in every if row["group"] == ALL]
        for section, metrics in _SECTIONS.items():
            if known := [metric for metric in metrics if metric in whole[0]]:
                rows = [
                    [row["model"], str(row["seeds"]), *(spread(row, name) for name in known)]
                    for row in whole
                ]
                yield Page(
                    f"{title}: {section}", ["", "seeds", *map(NAMES.__getitem__, known)], rows
                )

        against = f"less {whole[0]['model']}, 95% interval"
        metrics = "mae", "median_mae", "rmse", "log_loss", "ndcg"
        rows = [[r["model"], NAMES[m], difference(r, m)] for r in whole for m in metrics]
        if rows := [row for row in rows if row[-1]]:
            yield Page(f"{title}: differences", ["", "", against], rows)
        for metric in ("rmse", "ndcg"):
            rows = [
                [row["group"], row["model"], spread(row, metric), difference(row, metric)]
                for row in every
                if row["group"] != ALL and spread(row, metric)
            ]
            if rows:
                yield Page(f"{title}: {NAMES[metric]} by kind", ["", "", "", against], rows)


def markdown(tables: Iterable[Page]) -> str:
    def plain(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&~$#]", r"\\\g<0>", " ".join(text.split()))

    lines = []
    for title, header, rows in tables:
        cells = header, ["---"] * len(header), *rows
        lines += [f"## {plain(title)}\n", *(f"| {' | '.join(map(plain, x))} |" for x in cells), ""]
    return "\n".join(lines)


def latex(tables: Iterable[Page]) -> str:
    """Tables for the package booktabs."""

    def plain(text: str) -> str:
        return " ".join(text.split()).translate(str.maketrans(_LATEX))

    lines = []
    for title, header, rows in tables:
        head, *body = (" & ".join(map(plain, cells)) + r" \\" for cells in (header, *rows))
        lines += [r"\begin{table}", r"\centering", rf"\caption{{{plain(title)}}}"]
        lines += [rf"\begin{{tabular}}{{{'l' * len(header)}}}", r"\toprule", head, r"\midrule"]
        lines += [*body, r"\bottomrule", r"\end{tabular}", r"\end{table}", ""]
    return "\n".join(lines)


def csv(summary: pd.DataFrame) -> str:
    """A label that a spreadsheet would run as a formula gets its apostrophe."""
    return summary.replace(r"^(\s*[=+\-@])", r"'\1", regex=True).to_csv(index=False)


def plot(summary: pd.DataFrame, metrics: Sequence[str] = ("rmse", "median_mae", "ndcg")) -> bytes:
    """A PNG of means and deviations, for each data set and metric, with any published figures."""
    metrics = [metric for metric in metrics if metric in summary] or metrics[:1]
    tables = list(summary[summary["group"] == ALL].groupby("data", sort=False))
    heights = [len(table) + 1 for _, table in tables]
    size = 4 + 3 * len(metrics), 0.25 * sum(heights) + 0.9 * len(tables)
    figure = Figure(size, layout="constrained")
    grid = figure.subplots(
        len(tables), len(metrics), sharey="row", squeeze=False, height_ratios=heights
    )
    for panels, (title, table) in zip(grid, tables, strict=True):
        places = range(len(table))
        panels[0].set_title(title, parse_math=False)
        panels[0].set_yticks(places, table["model"], parse_math=False)
        for panel, metric in zip(panels, metrics, strict=True):
            columns = metric, f"{metric}_std", f"published_{metric}"
            mean, deviation, published = table.reindex(columns=columns).to_numpy(float).T
            panel.errorbar(mean, places, xerr=deviation, fmt="o")
            if pd.notna(published).any():
                panel.legend(panel.plot(published, places, "x"), ["published"])
            panel.set(xlabel=NAMES[metric], ylim=(len(table) - 0.5, -0.5))
            panel.grid(alpha=0.3)
    figure.savefig(file := io.BytesIO(), format="png", dpi=120)
    return file.getvalue()
