"""Writing a folder of results: tables, pictures, the report and the model."""

from pathlib import Path

import numpy as np

from gp_cluster import sheets
from gp_cluster.choice import Candidate
from gp_cluster.clustering import Assignments, Clustering
from gp_cluster.expression import Expression
from gp_cluster.inputs import Data, as_expression
from gp_cluster.kernels import Numbers
from gp_cluster.page import render_page
from gp_cluster.plots import curve_times, plot_choice, plot_clusters, plot_heat_map
from gp_cluster.sheets import Sheet
from gp_cluster.summary import cluster_table, describe_steps
from gp_cluster.workbook import MAX_SHEET_ROWS, write_workbook
from latentfit import output
from latentfit.errors import check_limit, warn
from latentfit.plotting import render
from latentfit.settings import FilePath

MODEL_FILE = "model.safetensors"
FILES = (
    *("assignments.csv", "probabilities.csv", "imputed.csv", "clusters.csv", "curves.csv"),
    *("gene_curves.csv", "choice_of_k.csv", "clusters.png", "heat_map.png", "choice_of_k.png"),
    *("report.html", "results.xlsx", MODEL_FILE),
)


def write_results(
    clustering: Clustering,
    folder: FilePath,
    data: Data | None = None,
    times: Numbers | None = None,
    *,
    at: Numbers | None = None,
    stability: np.ndarray | None = None,
    workbook: bool = False,
    fitted: bool = True,
    title: str = "Clusters",
) -> Assignments | None:
    """Write every result for `data`, or without it those of the model alone.

    at: times at which to write each gene's curve. stability: from `cluster_stability`.
    fitted: whether `data` is what the model was fitted to. If not, the model is not written.
    Earlier files are replaced only once all of the new ones are complete.
    """
    table = None if data is None else as_expression(data, times)
    if workbook and table is not None:
        rows = len(table) * (1 if at is None else np.size(at) * len(clustering.grid.names))
        check_limit("rows for a sheet of the workbook", rows, MAX_SHEET_ROWS)
    found = None if table is None else clustering.assign(table)
    overview = cluster_table(clustering, found, stability)
    tables = _gene_sheets(clustering, table, found, at) | {
        "clusters": Sheet(*overview),
        "curves": sheets.cluster_curves(clustering, curve_times(clustering)),
    }
    figures = {"clusters": plot_clusters(clustering, table, assignments=found)}
    if found is not None and (found.labels >= 0).any():
        figures["heat_map"] = plot_heat_map(clustering, table, assignments=found)
    if clustering.comparison:
        tables["choice_of_k"] = Sheet(Candidate._fields, clustering.comparison)
        figures["choice_of_k"] = plot_choice(clustering)
    pictures = {name: render(drawing, dpi=130) for name, drawing in figures.items()}
    steps = describe_steps(clustering, table, fitted)

    with output.atomic_folder(folder) as scratch:
        if workbook:
            tables = {name: Sheet(header, list(rows)) for name, (header, rows) in tables.items()}
            write_workbook(scratch / "results.xlsx", tables)
        for name, sheet in tables.items():
            output.write_csv(scratch / f"{name}.csv", *sheet)
        for name, picture in pictures.items():
            (scratch / f"{name}.png").write_bytes(picture)
        page = render_page(title, clustering, found, overview, steps, pictures)
        (scratch / "report.html").write_text(page, encoding="utf-8", errors="replace")
        if fitted:
            clustering.save(scratch / MODEL_FILE)
        written = {file.name for file in scratch.iterdir()} | {MODEL_FILE}
    if stale := [name for name in FILES if name not in written and Path(folder, name).exists()]:
        warn(f"{folder} still holds {', '.join(stale)} from an earlier run")
    return found


def _gene_sheets(
    clustering: Clustering, table: Expression | None, found: Assignments | None, at: Numbers | None
) -> dict[str, Sheet]:
    if table is None or found is None:
        return {}
    tables = {
        "assignments": sheets.assignments(table, found),
        "probabilities": sheets.probabilities(table, found),
        "imputed": sheets.imputed(clustering, table),
    }
    if at is not None:
        tables["gene_curves"] = sheets.gene_curves(clustering, table, np.atleast_1d(np.array(at)))
    return tables
