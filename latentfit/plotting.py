"""Figures that need no screen, and that show users' names as plain text."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure

from latentfit.errors import check_choice
from latentfit.output import atomic_write
from latentfit.report import Report
from latentfit.settings import FilePath

_STYLE = {
    "text.parse_math": False,
    "text.usetex": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
    "legend.frameon": False,
    "svg.hashsalt": "latentfit",
}


@contextmanager
def figure(width: float, height: float) -> Iterator[Figure]:
    """A new figure, in inches. Text added inside the block is never read as mathematics."""
    with mpl.rc_context(_STYLE):  # type: ignore[arg-type]
        yield Figure(figsize=(width, height), layout="constrained")


def render(drawing: Figure, kind: str = "png", dpi: int = 110) -> bytes:
    """The figure as the bytes of a file of this kind."""
    check_choice("a picture's file type", kind, FigureCanvasBase.get_supported_filetypes())
    picture = BytesIO()
    with mpl.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        drawing.savefig(picture, format=kind, dpi=dpi)
    return picture.getvalue()


def save_figure(drawing: Figure, path: FilePath, dpi: int = 110) -> None:
    """Write the figure in the format that the path's suffix names."""
    picture = render(drawing, Path(path).suffix[1:].lower() or "png", dpi)
    with atomic_write(path) as file:
        file.write(picture)


def draw_histories(axes: Axes, reports: Mapping[str, Report], against: str = "iteration") -> None:
    """Each fit's objective against "iteration" or "seconds"."""
    for name, report in reports.items():
        positions = [getattr(step, against) for step in report.history]
        axes.plot(positions, [step.objective for step in report.history], label=name)
    axes.set(xlabel=against, ylabel="objective (nats)")
    axes.legend()
