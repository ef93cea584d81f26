"""Excel and OpenDocument workbooks, converted to CSV so that one parser locates every table."""

import csv
import re
import zipfile
from collections.abc import Sequence
from io import BytesIO, StringIO
from pathlib import Path

from python_calamine import CalamineSheet, CalamineWorkbook

from ..errors import InputError
from ..utils.formatting import format_values
from .access import PathLike, check_archive_size, check_size
from .dialect import SAMPLE_LINES
from .tokens import find_name

# LibreOffice gives an error cell an empty value, which calamine prefers to the cell's text, such as #DIV/0!.
_ODS_ERROR_VALUE = re.compile(rb' office:string-value=""(?=[^<>]*:value-type="error")')


def convert_worksheet(path: PathLike, column_names: Sequence[str]) -> bytes:
    """Return the one worksheet that has data, or that has one of `column_names`, as CSV. Errors keep their text."""

    def has_column(sheet: CalamineSheet) -> bool:
        rows = [list(map(str, row)) for row in sheet.to_python(nrows=SAMPLE_LINES)]
        return any(find_name(row, name) for row in rows for name in column_names)

    check_archive_size(path)
    with _open_workbook(path) as workbook:
        sheets = [workbook.get_sheet_by_name(name, load_merged_cells=False) for name in workbook.sheet_names]
    sheets = [sheet for sheet in sheets if sheet.height]
    sheets = list(filter(has_column, sheets)) or sheets
    if len(sheets) != 1:
        names = format_values(sheet.name for sheet in sheets) or "none"
        raise InputError(f"{path} must have one worksheet with data, got {names}. Save the table in a separate file.")
    check_size(path, 8 * sheets[0].height * sheets[0].width)
    output = StringIO()
    csv.writer(output).writerows(map(_format_cell, row) for row in sheets[0].to_python(preserve_errors=True))
    return output.getvalue().encode()


def _open_workbook(path: PathLike) -> CalamineWorkbook:
    extension = Path(path).suffix.lower()
    if extension == ".xlsb":  # no fixture shows that its formula errors are reported rather than read as missing
        raise InputError(f"A workbook must be .xlsx, .xlsm, .xls or .ods, got {path}. Save it as .xlsx.")
    if extension != ".ods":
        return CalamineWorkbook.from_path(path)
    buffer = BytesIO()
    with zipfile.ZipFile(path) as archive, zipfile.ZipFile(buffer, "w") as rewritten:
        for name in archive.namelist():
            content = archive.read(name)
            rewritten.writestr(name, _ODS_ERROR_VALUE.sub(b"", content) if name == "content.xml" else content)
    buffer.seek(0)
    return CalamineWorkbook.from_filelike(buffer)


def _format_cell(cell: object) -> object:
    return int(cell) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53 else cell
