"""The report: one HTML page that needs no other file."""

from base64 import b64encode
from collections.abc import Iterable, Mapping, Sequence
from html import escape

import numpy as np

from gp_cluster.clustering import Assignments, Clustering
from gp_cluster.summary import describe_fit, format_cell

_MOST_NAMES = 500
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem;
       color: #222; background: white; overflow-wrap: anywhere }
h2 { margin-top: 2rem; border-bottom: 1px solid #ddd }
img { max-width: 100% }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: 0.15rem 0.8rem; text-align: right; border-bottom: 1px solid #eee }
summary { cursor: pointer }
"""
_CAPTIONS = {
    "shared": "Each cluster's curve with its 95% band. Thin lines are some of its genes, shifted "
    "and scaled to the cluster's mean level and amplitude.",
    "independent": "These classes differ in smoothness and noise, not in shape. Thin lines are "
    "some of a class's genes, and the band holds 95% of the curves that it draws.",
    "heat_map": "Standardised genes by cluster, the most certain first. Missing values are grey.",
    "choice_of_k": "For each k, a penalty for its parameters less the log-likelihood. The lowest "
    "wins; where the curve is flat, the data support several k about equally.",
}


def _items(lines: Iterable[str]) -> str:
    return "<ul>" + "".join(f"<li>{escape(line)}</li>" for line in lines) + "</ul>"


def _picture(png: bytes, caption: str) -> str:
    source, text = b64encode(png).decode(), escape(caption)
    return f'<p>{text}</p><img alt="{text}" src="data:image/png;base64,{source}">'


def _row(cells: Iterable[str], tag: str) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"


def _genes(title: str, found: Assignments, rows: np.ndarray) -> str:
    names = ", ".join(found.names[row] for row in rows[:_MOST_NAMES])
    names += " … (assignments.csv has them all)" * (len(rows) > _MOST_NAMES)
    summary = f"<summary>{escape(title)} ({len(rows):,})</summary>"
    return f"<details>{summary}<p>{escape(names)}</p></details>" if len(rows) else ""


def _gene_lists(found: Assignments) -> str:
    order = np.argsort(-np.nan_to_num(found.probabilities).max(1), kind="stable")
    groups = {
        f"Cluster {label + 1}": order[found.labels[order] == label]
        for label in range(found.probabilities.shape[1])
    }
    groups["Outliers, which fit no cluster"] = np.flatnonzero(found.outliers)
    for reason in sorted(set(found.reasons) - {""}):
        groups[f"Not clustered: {reason}"] = np.flatnonzero(found.reasons == reason)
    return "".join(_genes(title, found, rows) for title, rows in groups.items())


def render_page(
    title: str,
    clustering: Clustering,
    found: Assignments | None,
    table: tuple[list[str], Sequence[Sequence[float | None]]],
    steps: Sequence[str],
    pictures: Mapping[str, bytes],
) -> str:
    """`pictures` has PNG files under "clusters" and, where drawn, "heat_map" and "choice_of_k"."""
    header, rows = table
    body = "".join(_row(map(format_cell, row), "td") for row in rows)
    sections = {
        "Curves": _picture(pictures["clusters"], _CAPTIONS[clustering.model]),
        "Clusters": f"<table>{_row(header, 'th')}{body}</table>",
    }
    if "heat_map" in pictures:
        sections["Heat map"] = _picture(pictures["heat_map"], _CAPTIONS["heat_map"])
    sections["Choice of k"] = "<p>The number of clusters was given; -k auto compares them.</p>"
    if "choice_of_k" in pictures:
        sections["Choice of k"] = _picture(pictures["choice_of_k"], _CAPTIONS["choice_of_k"])
    sections |= {"Preprocessing": _items(steps), "The fit": _items(describe_fit(clustering))}
    if found is not None:
        sections["Genes"] = _gene_lists(found)
    return "\n".join(
        [
            '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{escape(title)}</title>\n<style>{_STYLE}</style>\n<h1>{escape(title)}</h1>",
            *(f"<h2>{heading}</h2>\n{content}" for heading, content in sections.items()),
            "</html>\n",
        ]
    )
