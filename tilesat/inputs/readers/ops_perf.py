"""Tenstorrent's ops_perf_results*.csv, in its old and new columns."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from tilesat.costmodel.cells import parse_int
from tilesat.hwprofiles.errors import InputError
from tilesat.inputs.readers import ttnn_attributes
from tilesat.inputs.readers.header import Header, text_at
from tilesat.inputs.readers.log import (
    NOT_A_MATMUL,
    REMEMBERED_SHAPES,
    Call,
    LogFormat,
    Shape,
    SkipRowError,
    logged_dtype,
    other_operation,
    shape_of,
)

_TENSORS = ("INPUT_0", "INPUT_1", "INPUT_2", "OUTPUT_0")
_FIELDS = ("W", "Z", "Y", "X", "DATATYPE", "MEMORY")
_SETTINGS = ("ATTRIBUTES", "MATH FIDELITY", "DEVICE ARCH", "AVAILABLE WORKER CORE COUNT")
_PADDED_AND_LOGICAL = re.compile(r"\d+\s*\[\s*(\d+)\s*\]")
_DEVICE_PREFIX = re.compile(r"^dev_\d+_")
_NS_PER_US = 1000
_TILE = 32

_PROFILES = {"blackhole": "blackhole-p150a", "wormhole": "wormhole-n150", "wormhole_b0": "wormhole-n150"}
_GRIDS = {
    "blackhole-p150a": {110: "11x10", 120: "12x10", 130: "13x10"},
    "wormhole-n150": {56: "8x7", 64: "8x8"},
}


class _Tensor(NamedTuple):
    batch: int
    rows: int
    columns: int
    dtype: str | None
    memory: str | None

    def oriented(self, transposed: int) -> tuple[int, int]:
        return (self.columns, self.rows) if transposed else (self.rows, self.columns)


class OpsPerfLog(LogFormat):
    title = "Tenstorrent ops_perf log"

    def use_header(self, header: Header) -> None:
        self._code, self._type = header.find("OP CODE"), header.find("OP TYPE")
        self._device = header.find("DEVICE ID")
        self._duration = header.find("DEVICE KERNEL DURATION [ns]")
        tensor_names = [f"{tensor}_{field}" for tensor in _TENSORS for field in _FIELDS]
        self._shape_columns = [header.find(name) for name in _SETTINGS]
        self._shape_columns += [header.find(f"{name}_PAD[LOGICAL]", name) for name in tensor_names]
        self._remembered_shape = lru_cache(REMEMBERED_SHAPES)(self._shape)
        if not header.has("INPUT_0_Y_PAD[LOGICAL]"):
            self.note("the old columns hold one size for each axis, which may be padded to whole tiles")

    @staticmethod
    def recognises(header: Header) -> bool:
        return header.has("OP CODE") and header.has("INPUT_0_Y_PAD[LOGICAL]", "INPUT_0_Y")

    def call(self, cells: Sequence[object]) -> Call:
        code = text_at(cells, self._code)
        if text_at(cells, self._type).lower() == "signpost":
            raise SkipRowError(NOT_A_MATMUL)
        if not ttnn_attributes.MATMUL_CODE.fullmatch(code):
            raise other_operation(code)
        shape = self._remembered_shape(*(text_at(cells, at) for at in self._shape_columns))
        time_us = self.time_us(text_at(cells, self._duration), _NS_PER_US, whole=True)
        return Call(code, shape, time_us, text_at(cells, self._device))

    def _shape(self, attributes: str, fidelity: str, arch: str, workers: str, *tensor_cells: str) -> Shape:
        step = len(_FIELDS)
        a, b, bias, output = (
            _tensor(*tensor_cells[at : at + step]) for at in range(0, len(tensor_cells), step)
        )
        if a is None or b is None or output is None:
            raise SkipRowError("the sizes of an input or the output are missing")
        trans_a, trans_b = _transposes(a, b, output, ttnn_attributes.transposes(attributes))
        (m, k), n = a.oriented(trans_a), b.oriented(trans_b)[1]
        plan = ttnn_attributes.program_config(attributes)
        if not plan:
            self.note("some matmuls state no multicast program config: their plan columns are left empty")
        elif output.batch > 1 and b.batch == 1 and ttnn_attributes.fuses_batch(attributes):
            plan["fuse_batch"] = 1
        return shape_of(
            m=m,
            k=k,
            n=n,
            batch=output.batch,
            dtype=a.dtype,
            b_dtype=b.dtype,
            out_dtype=output.dtype,
            trans_a=trans_a,
            trans_b=trans_b,
            bias=int(bias is not None and bias.rows <= _TILE and _tiles(bias.columns) == _tiles(n)),
            hw=self._hw(arch, workers),
            kernel="ttnn",
            **ttnn_attributes.compute_config(attributes, fidelity),
            in0_mem=a.memory,
            in1_mem=b.memory,
            out_mem=output.memory,
            **plan,
        )

    def _hw(self, arch: str, workers: str) -> str | None:
        profile = _PROFILES.get(arch.lower())
        if profile is None:
            return None
        grid = next(
            (grid for cores, grid in _GRIDS[profile].items() if workers.split(".")[0] == str(cores)), ""
        )
        hw = f"{profile}@grid={grid}" if grid else profile
        self.note(f"the log names the architecture, not the card: hw is {hw} unless --hw says otherwise")
        return hw


def _tensor(w: str, z: str, y: str, x: str, dtype: str, memory: str) -> _Tensor | None:
    if not y or not x:
        return None
    batch = _size(w or "1") * _size(z or "1")
    return _Tensor(
        batch, _size(y), _size(x), logged_dtype(dtype), _DEVICE_PREFIX.sub("", memory.lower()) or None
    )


def _size(text: str) -> int:
    both = _PADDED_AND_LOGICAL.fullmatch(text)
    try:
        size = parse_int(both[1] if both else text, "size")
    except InputError:
        size = -1
    if size < 0:
        raise SkipRowError("a size is not a whole number")
    return size


def _tiles(size: int) -> int:
    return -(-size // _TILE)


def _transposes(a: _Tensor, b: _Tensor, output: _Tensor, stated: tuple[int, int]) -> tuple[int, int]:
    """The stated flags, unless the shapes show that an earlier operation has done the transposing."""
    for trans_a, trans_b in (stated, (stated[0], 0), (0, stated[1]), (0, 0)):
        (m, k), (b_rows, n) = a.oriented(trans_a), b.oriented(trans_b)
        if all(
            _tiles(one) == _tiles(other)
            for one, other in ((k, b_rows), (m, output.rows), (n, output.columns))
        ):
            return trans_a, trans_b
    raise SkipRowError("the shapes of its inputs and output do not agree")
