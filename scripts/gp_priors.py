"""Draw functions from four Gaussian-process priors."""

import argparse

import numpy as np

from gp_cluster import Periodic, Polynomial, SquaredExponential
from latentfit.plotting import figure, save_figure

KERNELS = {
    "SquaredExponential(3, 2.1)": SquaredExponential(3, 2.1),
    "SquaredExponential(2, 0.7)": SquaredExponential(2, 0.7),
    "Periodic(2, 0.3, period=4)": Periodic(2, 0.3, period=4),
    "SquaredExponential(2, 0.05) + Polynomial(0.1)": SquaredExponential(2, 0.05) + Polynomial(0.1),
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("-o", "--output", default="priors.png", help="the picture to write")
output = parser.parse_args().output

times = np.linspace(-5, 5, 500)
with figure(8, 4.2) as drawing:
    panels = drawing.subplots(2, 2, sharex=True).flat
    for axes, (title, kernel) in zip(panels, KERNELS.items(), strict=True):
        axes.plot(times, kernel.sample(times, 3).mT, linewidth=1)
        axes.set_title(title, loc="left", fontsize=9)
    drawing.supxlabel("time", fontsize=9)
    save_figure(drawing, output, dpi=90)
