"""Writing tables as one Excel workbook, in which every name is a text cell."""

from collections.abc import Mapping
from io import BytesIO

from gp_cluster.sheets import Sheet
from latentfit.output import atomic_write
from latentfit.settings import FilePath

MAX_SHEET_ROWS = 1_048_575


def write_workbook(path: FilePath, sheets: Mapping[str, Sheet]) -> None:
    from xlsxwriter import Workbook

    content = BytesIO()
    with Workbook(content, {"in_memory": True}) as workbook:
        bold, text = (workbook.add_format(style) for style in ({"bold": True}, {"num_format": "@"}))
        for name, (header, rows) in sheets.items():
            page = workbook.add_worksheet(name)
            page.freeze_panes(1, 1)
            for column, title in enumerate(header):
                page.write_string(0, column, title, bold)
            for number, row in enumerate(rows, 1):
                for column, cell in enumerate(row):
                    if isinstance(cell, str):
                        page.write_string(number, column, cell, text)
                    elif cell is not None and cell == cell:
                        page.write_number(number, column, cell)
    with atomic_write(path) as file:
        file.write(content.getvalue())
