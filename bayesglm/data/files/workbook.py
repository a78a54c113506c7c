"""Take the cells from an Excel or OpenDocument workbook."""

from pathlib import Path

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

from bayesglm.data.files.cells import Cells
from bayesglm.data.files.layout import Row, find_header, has_content, named_table, tidy_name
from bayesglm.errors import BayesGLMError, listing


def read_workbook(path: Path) -> Cells:
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            sheets = {
                sheet.name: book.get_sheet_by_name(sheet.name, load_merged_cells=False).to_python(skip_empty_area=False)
                for sheet in book.sheets_metadata
                if sheet.typ == SheetTypeEnum.WorkSheet
            }
    except CalamineError as error:
        raise BayesGLMError(
            f"it is not a readable workbook ({error}). Save it again as .xlsx, without a password."
        ) from error
    filled = {name: rows for name, values in sheets.items() if (rows := _rows(values))}
    # Beside a table, a sheet with one cell to a row holds notes.
    filled = {name: rows for name, rows in filled.items() if any(sum(map(bool, row)) > 1 for _, row in rows)} or filled
    if len(filled) > 1:
        raise BayesGLMError(
            f"several sheets hold tables: {listing(filled)}. Save the one you want as its own file, "
            "or pass pandas.read_excel(path, sheet_name=...) as the data."
        )
    sheet, rows = next(iter(filled.items()), ("", []))
    at = find_header(rows)
    header, body = rows[at][1], rows[at + 1 :]
    fractions = frozenset(
        tidy_name(name, j)
        for j, name in enumerate(header)
        if any(isinstance(value := values[j], float) and not value.is_integer() for values in sheets[sheet])
    )
    columns = [pa.array([cells[j] for _, cells in body], "str") for j in range(len(header))]
    return Cells(named_table(header, columns), lambda row: f"row {body[row][0]}", stored_as_numbers=fractions)


def _rows(values: list[list]) -> list[Row]:
    rows = ((number, [_as_text(value) for value in row]) for number, row in enumerate(values, 1))
    return [row for row in rows if has_content(row[1])]


def _as_text(value: object) -> str:
    # A workbook stores whole numbers as floats. `str` of any other float reads back exactly.
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
