"""Delimited text and spreadsheets, parsed by Polars."""

__lazy_modules__ = ["bs4", "gpuoob.io.spreadsheet"]

import csv
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from io import BufferedReader, BytesIO, StringIO
from itertools import islice

import bs4
import numpy as np
import polars as pl

from ..errors import InputError
from . import access
from .access import PathLike, check_size, get_format, make_opener
from .dialect import QUOTED_CELL, SAMPLE_LINES, Confidence, find_delimiter, find_first_row, guess_header
from .parsed import ParsedArray, RowIds, encode_labels
from .series import THOUSANDS_PATTERN, convert_frame, encode_text
from .spreadsheet import convert_worksheet
from .tokens import MISSING_LABELS, MISSING_TOKENS, is_number

CHUNK_BYTES = 4 << 20
MIN_CHUNK_ROWS = 256  # Polars has a fixed cost per chunk and column
N_PARSER_THREADS = 3
SAMPLE_BYTES = 1 << 17
MAX_NUMERIC_LABELS = 1000
_BLANK_LINE = re.compile(rb"\n(?: +(?=[\r\n]|\Z)|\r?\n)")


class CsvFile:
    """A text table or a worksheet. `column_names` are expected in its header; with any, it must have a header."""

    saved_index: RowIds | None = None

    def __init__(self, path: PathLike, column_names: Sequence[str] = ()) -> None:
        self.source = str(path)
        raw_lines = self._read_first_lines(path, column_names)
        lines = [_to_utf8(line).decode() for line in raw_lines]
        if any("\0" in line for line in lines):
            raise InputError(f"{path} is not text. A Parquet, Excel, NumPy or R file needs its own extension.")
        for index, line in enumerate(lines):  # blank out Excel's sep= line and comments, as numpy.savetxt writes
            if not re.match(r"sep=.\s*$" if column_names else r"sep=.\s*$|# ", line):
                break
            lines[index] = "\n"
        if not re.search(r"[^\s,;]", "".join(lines)):
            raise InputError(f"{path} is empty.")

        self.delimiter = find_delimiter(lines)
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True)
        records = [([cell.strip() for cell in row], reader.line_num) for row in reader]
        rows = [row for row, _ in records]
        line_numbers = [0, *(line_number for _, line_number in records)]
        first, has_short_header = find_first_row(rows, column_names)
        self.first_row = [""] * has_short_header + rows[first]
        self._sample = [row for row in rows[first + 1 :] if len(row) == len(self.first_row) and any(row)]
        self.header = Confidence.YES if column_names or has_short_header else guess_header(self.first_row, self._sample)
        if not any(map(any, rows[first + (self.header is Confidence.YES) :])):
            raise InputError(f"{path} has no data rows below its header.")
        self._offset = sum(map(len, raw_lines[: line_numbers[first + (self.header is Confidence.YES)]]))

        body = lines[line_numbers[first + 1] :] or lines
        self._line_bytes = sum(map(len, body)) / len(body)
        commas = (cell for row in self._sample for cell in row if "," in cell and is_number(cell))
        self.has_decimal_comma = self.delimiter == ";" or not all(re.match(THOUSANDS_PATTERN, cell) for cell in commas)
        masked_rows = (
            QUOTED_CELL.sub("\0", line.replace('""', "")).split(self.delimiter) for line in body if '"' in line
        )
        self.quoted_columns = {index for row in masked_rows for index, cell in enumerate(row) if "\0" in cell}
        if 32 * len(self.first_row) * self._n_bytes / self._line_bytes > access.MAX_BYTES:  # count only near the limit
            check_size(path, 8 * len(self.first_row) * sum(chunk.count(b"\n") for chunk in self._read_chunks()))

    def _read_first_lines(self, path: PathLike, column_names: Sequence[str]) -> list[bytes]:
        content = None
        if get_format(path) == "Excel":
            content = convert_worksheet(path, column_names)
        else:
            self._open, self._n_bytes = make_opener(path)
            with self._open() as stream:
                head = stream.read(SAMPLE_BYTES)
                # UTF-16 and carriage returns are converted as a whole, because chunks are split at the byte \n.
                if b"\0" in head or (b"\n" not in head and b"\r" in head[:-1]):
                    content = re.sub(rb"\r\n?", b"\n", _to_utf8(head + stream.read()))
        if content is not None:
            self._open = partial(BytesIO, content)
            self._n_bytes = len(content)
        with self._open() as stream:
            lines = stream.readlines(SAMPLE_BYTES) + list(islice(stream, 3))
        return lines[:SAMPLE_LINES]

    def get_sample(self, index: int) -> pl.Series:
        """Return the first cells of a column, below the first row."""
        return pl.Series([row[index] or None for row in self._sample], dtype=pl.String)

    def read_frame(self) -> pl.DataFrame:
        """Read all columns as text."""
        with self._open() as stream:
            stream.seek(self._offset)
            return self._parse_chunk(_to_utf8(stream.read()).rstrip(b"\r\n"), [self._make_schema((), pl.String)])

    def read_matrix(self, indices: list[int], as_labels: bool = False) -> tuple[ParsedArray, dict[int, pl.Series]]:
        """Stream the columns `indices` into one column-major array, and return the other columns as text."""
        cells = {row[index] for row in self._sample[:4] for index in indices}.difference(MISSING_TOKENS)
        dtypes = [pl.UInt8, pl.Int64, pl.Float64] if cells and all(map(str.isdigit, cells)) else [pl.Float64]
        schemas = [self._make_schema(indices, dtype) for dtype in [*([] if as_labels else dtypes), pl.String]]
        names = list(map(str, indices))
        other_indices = sorted(set(range(len(self.first_row))).difference(indices))

        def convert_chunk(chunk: bytes) -> tuple[ParsedArray, list[pl.Series], int]:
            frame = self._parse_chunk(_to_utf8(chunk), schemas)
            others = [frame.drop_in_place(str(index)) for index in other_indices]
            frame = frame if indices == sorted(indices) else frame[names]
            if not as_labels:
                return convert_frame(self.source, frame, self.has_decimal_comma), others, len(chunk)
            block = encode_text(self.source, pl.concat(frame.get_columns()), MISSING_LABELS)
            return replace(block, array=block.array.reshape(frame.shape, order="F")), others, len(chunk)

        matrix = np.empty((0, len(indices)), np.uint8)
        label_indices: dict[str | None, int] = {}
        other_chunks = []
        n_rows = 0
        n_bytes = 0
        with ThreadPoolExecutor(N_PARSER_THREADS) as executor:
            for block, others, chunk_bytes in executor.map(
                convert_chunk, self._read_chunks(), buffersize=N_PARSER_THREADS
            ):
                if block.labels is not None and not as_labels:
                    if sum(is_number(label or "") for label in block.labels) > MAX_NUMERIC_LABELS:
                        self._raise_invalid_number(block, indices, n_rows)
                    return self.read_matrix(indices, as_labels=True)
                array = block.array if block.labels is None else encode_labels(block.labels, label_indices)[block.array]
                n_bytes += chunk_bytes
                end = n_rows + len(array)
                check_size(self.source, 8 * end * len(self.first_row))
                dtype = np.result_type(matrix, array)
                if end > len(matrix) or dtype != matrix.dtype:
                    # The row count is extrapolated, because counting lines would take another pass over the file.
                    capacity = end + int(1.05 * end * max(self._n_bytes - self._offset - n_bytes, 0) / n_bytes)
                    previous = matrix[:n_rows]
                    matrix = np.empty((capacity, len(indices)), dtype, order="F")
                    matrix[:n_rows] = previous
                    del previous
                matrix[n_rows:end] = array
                other_chunks.append(others)
                n_rows = end
        columns = dict(zip(other_indices, map(pl.concat, zip(*other_chunks, strict=True)), strict=True))
        return ParsedArray(self.source, matrix[:n_rows], list(label_indices) or None), columns

    def _raise_invalid_number(self, block: ParsedArray, indices: list[int], row_offset: int) -> None:
        has_header = self.header is Confidence.YES
        names = [self.first_row[index] for index in indices] if has_header else None
        n_skipped = int(self.header is Confidence.UNKNOWN and not row_offset)  # the first row may be a header
        replace(block, array=block.array[n_skipped:], names=names).to_numbers(row_offset)

    def _make_schema(self, indices: Sequence[int], dtype: type[pl.DataType]) -> dict[str, pl.DataType]:
        schema = dict.fromkeys(map(str, range(len(self.first_row))), pl.String())
        return schema | dict.fromkeys(map(str, indices), dtype())

    def _read_chunks(self) -> Iterator[bytes]:
        chunk_bytes = max(CHUNK_BYTES, int(MIN_CHUNK_ROWS * self._line_bytes))
        with self._open() as stream:
            stream.seek(self._offset)
            while (start := stream.tell()) < self._n_bytes:
                if isinstance(stream, BufferedReader):  # locating the end of the line first saves a copy
                    end = stream.seek(min(start + chunk_bytes, self._n_bytes)) + len(stream.readline())
                    parts = [stream.read(end - stream.seek(start))]
                else:
                    parts = [stream.read(chunk_bytes), stream.readline()]
                if not parts[0]:
                    raise EOFError("the file shrank while it was read")
                n_quotes = sum(part.count(b'"') for part in parts if b'"' in part)
                while n_quotes % 2 and (line := stream.readline()):  # the line break is inside a quoted cell
                    parts.append(line)
                    n_quotes += line.count(b'"')
                yield b"".join(parts)

    def _parse_chunk(self, chunk: bytes, schemas: list[dict[str, pl.DataType]], is_clean: bool = False) -> pl.DataFrame:
        """Parse with the first schema that fits. Irregular rows are rewritten or reported by `_clean_chunk`."""
        delimiter = self.delimiter.encode()
        n_delimiters = len(self.first_row) - 1
        has_padded_quote = b'"' in chunk and delimiter + b' "' in chunk
        if is_clean or not (has_padded_quote or (not n_delimiters and _BLANK_LINE.search(b"\n" + chunk))):
            for schema in schemas:
                # Null tokens slow the parser down, so they are given only if one can occur.
                has_tokens = schema is not schemas[-1] and (b"N" in chunk or b"n" in chunk)
                with suppress(pl.exceptions.PolarsError):
                    frame = pl.read_csv(
                        chunk,
                        has_header=False,
                        separator=self.delimiter,
                        schema=schema,
                        null_values=MISSING_TOKENS if has_tokens else None,
                        decimal_comma=self.has_decimal_comma and b"." not in chunk,
                    )
                    # Polars pads a short row with nulls.
                    is_padded = frame.to_series(-1).null_count() and chunk.count(delimiter) != n_delimiters * len(frame)
                    if is_clean or not is_padded:
                        return frame
                    break
        if is_clean:
            raise ValueError("malformed quotes")
        return self._parse_chunk(self._clean_chunk(chunk), schemas, is_clean=True)

    def _clean_chunk(self, chunk: bytes) -> bytes:
        output = StringIO()
        writer = csv.writer(output, delimiter=self.delimiter)
        lines = (
            line for line in StringIO(chunk.decode(), newline="") if line.strip(" \r\n") or len(self.first_row) > 1
        )
        for row in csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True):
            if len(row) == len(self.first_row):
                writer.writerow(row)
            elif any(map(str.strip, row)):
                raise InputError(
                    f"{self.source}: expected {len(self.first_row)} cells, got {len(row)} in the line that starts with "
                    f"{self.delimiter.join(row)[:40]!r}. The file is truncated, or that line is not data."
                )
        return output.getvalue().encode()


def _to_utf8(content: bytes) -> bytes:
    if content.isascii():
        return content
    return (bs4.UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or "").encode()
