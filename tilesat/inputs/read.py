"""Opens a source, recognises it by its content, and hands it to the reader for that format."""

import codecs
import gzip
import io
import os
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Collection, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any, TypeAlias

from tilesat.extras import import_extra
from tilesat.hwprofiles.errors import InputError
from tilesat.inputs.files import binary, objects, text
from tilesat.inputs.headers import WantedColumns
from tilesat.inputs.limits import CHUNK
from tilesat.inputs.locate import locate
from tilesat.inputs.logs.profiler_trace import is_trace, read_trace
from tilesat.inputs.models.rows import is_model_config, is_module, read_model, read_module
from tilesat.inputs.recognise import read_first_table
from tilesat.inputs.sheet import Sheet
from tilesat.inputs.source import ModelOptions, Source

if TYPE_CHECKING:
    import pandas

SourceLike: TypeAlias = (
    "str | os.PathLike[str] | pandas.DataFrame | Iterable[Mapping[str, Any]] | Mapping[str, Any]"
    " | tuple[Any, Any]"  # A torch module and its example inputs.
)

_STDIN = "-"
_GZIP_MAGIC = b"\x1f\x8b"
# ONNX has no magic number. Its first protobuf field is a small version, and one of the next seven follows.
_ONNX_START = re.compile(rb"\x08[\x01-\x3f][\x12\x1a\x22\x28\x32\x3a\x42]")


def read_source(
    source: SourceLike,
    options: ModelOptions,
    known_columns: Collection[str],
    given_columns: Collection[str] = (),
    encoding: str | None = None,
) -> Source:
    """The rows of a source. Errors and notes begin with its name, if it has one.

    A table's headers take the spelling of `known_columns`. It may lack the sizes in `given_columns`.
    """
    wanted = WantedColumns(known_columns, given_columns)
    if is_module(source):
        _refuse_preset(options)
        return read_module(source, options)
    if not isinstance(source, str | os.PathLike):
        return _read_objects(source, options, wanted)
    label = "standard input" if source == _STDIN else os.fspath(source) or "''"
    try:
        path = None if source == _STDIN else locate(source)
        with ExitStack() as stack:
            result = _read_stream(_open(path, stack), replace(options, path=path), wanted, encoding)
    except InputError as error:
        raise InputError(f"{label}: {error}") from error
    except (OSError, EOFError, UnicodeError, zlib.error) as error:
        raise InputError(f"{label}: cannot be read: {getattr(error, 'strerror', None) or error}") from error
    # Tuning lists often give their types only in the file's name, which does not say int8 or fp8.
    widths = re.search(r"a\d+w\d+", PurePath(label).name)
    if widths and not any(row.get("dtype") for row in result.rows):
        result.notes.append(
            f"its name says {widths[0]} but no column gives a type: --dtype and --b-dtype set them"
        )
    return replace(result, notes=[f"{label}: {note}" for note in result.notes], path=path)


def _refuse_preset(options: ModelOptions) -> None:
    if options.preset:
        raise InputError("--preset needs the model's config.json, which says what each weight is")


def _open(path: Path | None, stack: ExitStack) -> io.BufferedReader:
    """The bytes of a file, or else of standard input, in a stream that is decompressed and can seek."""
    if path is None and sys.stdin is None:
        raise InputError("it is closed")
    stream: Any = sys.stdin.buffer if path is None else stack.enter_context(path.open("rb"))
    if path is None or not stream.seekable():
        spool = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115 (the stack closes it)
        shutil.copyfileobj(stream, spool)
        spool.seek(0)
        stream = spool
    if stream.peek().startswith(_GZIP_MAGIC):
        return stack.enter_context(io.BufferedReader(gzip.GzipFile(fileobj=stream, mode="rb")))
    return stream


def _read_stream(
    stream: io.BufferedReader, options: ModelOptions, wanted: WantedColumns, encoding: str | None
) -> Source:
    if _ONNX_START.match(stream.peek()):
        _refuse_preset(options)
        import_extra("onnx", "onnx")
        from tilesat.inputs.onnx_graphs.matmuls import read_onnx

        return read_onnx(stream, options)
    if sheets := binary.sheets(stream):
        return _read_table(sheets, options, wanted)
    with text.decoded(stream, encoding) as decoded:
        head = text.from_start(decoded).read(CHUNK)
        if text.looks_like_json(head) and is_trace(head):
            result = _with_table_notes(read_trace(text.from_start(decoded)), options, wanted)
        elif text.looks_like_json(head):
            result = _read_objects(text.parse_json(decoded), options, wanted)
        else:
            result = _read_table(text.sheets(decoded), options, wanted)
    read_as = codecs.lookup(decoded.encoding).name
    if any("\ufffd" in str(row.get("name")) for row in result.rows):
        result.notes.append(f"some names are not valid {read_as}: --encoding sets the right encoding")
    elif not encoding and read_as != "utf-8":
        result.notes.append(f"read as {read_as}; if names look wrong, --encoding sets another encoding")
    return result


def _read_objects(data: Any, options: ModelOptions, wanted: WantedColumns) -> Source:
    if isinstance(data, Mapping) and is_model_config(data):
        return _read_model(data, options, wanted)
    if isinstance(data, Mapping) and "n_layers" in data:
        raise InputError("this looks like a params.json; give the model's Hugging Face config.json")
    if isinstance(data, Mapping) and "peft_type" in data:
        raise InputError("this is an adapter's config; give the config.json of its base model")
    records = objects.records(data)
    header = next(records, None)
    if header is None:
        return Source([], ["the table has no rows"])
    sheet = Sheet(chain([header], records), [], is_whole_file=not objects.holds_more_than_rows(data))
    return _read_table([sheet], options, wanted)


def _read_model(config: Mapping[str, Any], options: ModelOptions, wanted: WantedColumns) -> Source:
    result = read_model(config, options)
    cautions = [
        f"{flag} replaces that column in every row, routed experts too; --tokens sets the tokens of a pass"
        for name, flag in (("m", "-m"), ("batch", "--batch"))
        if name in wanted.given
    ]
    return Source(result.rows, [*result.notes, *cautions])


def _read_table(sheets: Iterable[Sheet], options: ModelOptions, wanted: WantedColumns) -> Source:
    return _with_table_notes(read_first_table(sheets, wanted), options, wanted)


def _with_table_notes(result: Source, options: ModelOptions, wanted: WantedColumns) -> Source:
    if options.preset and not any(row.get("preset_role") for row in result.rows):
        result.notes.append(
            "--preset makes rows of a model; a table's rows need preset_role for its baseline"
        )
    if replace(options, preset=0, chips=(), path=None) != ModelOptions():
        result.notes.append(
            "--tokens, --tp, --ep, --fuse and --head-rows apply to models: they do not change the sizes in a "
            "table"
        )
    return result
