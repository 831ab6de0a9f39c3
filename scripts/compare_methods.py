"""Plot EM beside gradient ascent, from one starting point, for each of the three models."""

import argparse

from latentfit.demo import DEMOS
from latentfit.plotting import draw_histories, figure, save_figure

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("-o", "--output", default="methods.png", help="the picture to write")
output = parser.parse_args().output

with figure(10, 5.5) as drawing:
    for column, (title, demo) in zip(drawing.subplots(2, 3).T, DEMOS.items(), strict=True):
        demo.compare_methods()  # so that compiling and importing are not in the times
        reports = {report.method: report for report in demo.compare_methods().values()}
        draw_histories(column[0], reports, "iteration")
        draw_histories(column[1], reports, "seconds")
        column[0].set_title(title)
        for report in reports.values():
            print(f"{title}: objective {report.objective:.4f}; {report}")
    save_figure(drawing, output)
