"""`latentfit cluster`. Importing this does not import torch."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from latentfit import options
from latentfit.errors import InputError, warn
from latentfit.output import check_outputs, print_json

if TYPE_CHECKING:
    import numpy as np

    from gp_cluster.clustering import Assignments, Clustering
    from gp_cluster.expression import Expression

app = typer.Typer()


def _reading(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="Reading tables")


def _fitting(text: str, **more: Any) -> Any:
    return typer.Option(help=text, rich_help_panel="Fitting", **more)


def _results(text: str, **more: Any) -> Any:
    return typer.Option(help=text, rich_help_panel="Results", **more)


def _listed(text: str | None) -> list[str] | None:
    if text is None:
        return None
    return [item.strip() for item in text.split("," if "," in text else None) if item.strip()]


@app.command(epilog="Example: latentfit cluster expression.tsv -o results")
def cluster(
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for the results.")],
    tables: Annotated[
        list[Path] | None,
        typer.Argument(help="Expression tables, wide or long. Several are replicates."),
    ] = None,
    k: Annotated[str, typer.Option("-k", help="The number of clusters, or auto.")] = "auto",
    model: Annotated[
        Literal["shared", "independent"],
        typer.Option(help="shared groups by curve; independent by smoothness and noise."),
    ] = "shared",
    load: Annotated[
        Path | None, typer.Option(help="Assign with this saved model, and fit nothing.")
    ] = None,
    times: Annotated[str | None, _reading("Each sample's time, as in 0,15min,1h.")] = None,
    conditions: Annotated[str | None, _reading("A condition for each file or sample.")] = None,
    condition: Annotated[str | None, _reading("Use this condition alone.")] = None,
    gene_column: Annotated[str | None, _reading("The column of gene names.")] = None,
    time_column: Annotated[str | None, _reading("A long table's column of times.")] = None,
    value_column: Annotated[str | None, _reading("A long table's column of values.")] = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
    transform: Annotated[
        Literal["auto", "log", "none"], _reading("auto takes logarithms of raw counts.")
    ] = "auto",
    max_k: Annotated[int, _fitting("The most clusters that -k auto tries.", min=1)] = 20,
    restarts: Annotated[int, _fitting("How many starting points to race.", min=1)] = 10,
    hard: Annotated[bool, _fitting("Hard EM: each gene wholly in one cluster.")] = False,
    method: options.Method = "em",
    max_iter: options.MaxIter = None,
    tol: options.Tol = None,
    batch_size: options.BatchSize = None,
    checkpoint: options.Checkpoint = None,
    at: Annotated[str | None, _results("Write each gene's curve at these times.")] = None,
    stability: Annotated[int, _results("Refit on this many resamples.", min=0, max=1000)] = 0,
    workbook: Annotated[bool, _results("Also write the tables as results.xlsx.")] = False,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    backend: options.Backend = "auto",
    json: options.Json = False,
) -> None:
    """Cluster genes by their time courses: assignments, curves, filled gaps and a report."""
    tables = tables or []
    if not tables and (load is None or at or stability):
        raise InputError("name a table to cluster")
    if k != "auto" and not (k.isdecimal() and len(k) < 10):
        raise InputError(f"-k must be a whole number or auto, not {k!r}")
    if load and k != "auto":
        raise InputError("a saved model has its own number of clusters; leave out -k or --load")

    import gp_cluster
    from gp_cluster.reading.design import parse_times
    from gp_cluster.results import FILES, MODEL_FILE
    from gp_cluster.units import convert

    if output.exists() and not output.is_dir():
        raise InputError(f"cannot write into {output}: it is not a folder")
    written = [output / name for name in FILES if not (load and name == MODEL_FILE)]
    check_outputs(written if output.exists() else [], [*tables, load])
    wanted = None if at is None else parse_times(_listed(at) or [at], "--at")
    data = None
    if tables:
        data = gp_cluster.read_expression(
            *tables,
            times=_listed(times),
            conditions=_listed(conditions),
            gene_column=gene_column,
            time_column=time_column,
            value_column=value_column,
            sheet=sheet,
            decimal=decimal,
        )
        data = data.pick(condition) if condition else data
    if load:
        clustering = gp_cluster.Clustering.load(load, device=device, backend=backend)
    else:
        fitting = options.fit_options(
            method=method,
            max_iter=max_iter,
            tol=tol,
            batch_size=batch_size,
            checkpoint=checkpoint,
            seed=seed,
        )
        clustering = gp_cluster.fit(
            data,
            k="auto" if k == "auto" else int(k),
            model=model,
            restarts=restarts,
            max_k=max_k,
            hard=hard,
            transform=transform,
            device=device,
            backend=backend,
            **fitting,
        )
        if not clustering.report.converged:
            warn(str(clustering.report))
    scores = None
    if stability:
        scores = gp_cluster.cluster_stability(clustering, data, resamples=stability, seed=seed)
    found = gp_cluster.write_results(
        clustering,
        output,
        data,
        at=wanted and wanted.values * convert(1, wanted.unit, clustering.description.unit),
        stability=scores,
        workbook=workbook,
        fitted=load is None,
        title="Clusters of " + ", ".join(path.name for path in tables or filter(None, [load])),
    )
    _print_summary(clustering, data, found, scores, load is None, output, json)


def _print_summary(
    clustering: "Clustering",
    data: "Expression | None",
    found: "Assignments | None",
    stability: "np.ndarray | None",
    fitted: bool,
    folder: Path,
    json: bool,
) -> None:
    from gp_cluster.summary import cluster_table, describe_fit, describe_steps, format_cell

    steps = describe_steps(clustering, data, fitted)
    header, rows = cluster_table(clustering, found, stability)
    genes, clustered = (len(found.labels), int((found.labels >= 0).sum())) if found else (0, 0)
    if json:
        print_json(
            {
                "k": clustering.k,
                "model": clustering.model,
                "genes": genes,
                "clustered": clustered,
                "times": clustering.grid.distinct.tolist(),
                "unit": clustering.description.unit,
                "conditions": list(filter(None, clustering.grid.names)),
                "steps": steps,
                "kernels": clustering.kernels,
                "log_likelihood": clustering.report.log_likelihood,
                "objective": clustering.report.objective,
                "converged": clustering.report.converged,
                "clusters": [dict(zip(header, row, strict=True)) for row in rows],
                "comparison": [candidate._asdict() for candidate in clustering.comparison],
            }
        )
        return
    if found:
        print(f"{genes:,} genes, of which {clustered:,} are clustered")
    print(*steps, *describe_fit(clustering), "", sep="\n")
    for cells in [header, *([format_cell(value) for value in row] for row in rows)]:
        print(*(cell.rjust(len(name) + 2) for cell, name in zip(cells, header, strict=True)))
    print(f"\nresults are in {folder}; open {folder / 'report.html'}")
