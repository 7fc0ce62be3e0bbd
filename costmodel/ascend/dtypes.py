"""The number types of the cube."""

from dataclasses import dataclass, replace

from tilesat.costmodel.algebra import PS_PER_US, Value, ceil_div
from tilesat.costmodel.cells import FP8_FORMATS, priced_as
from tilesat.costmodel.matmul import Matmul
from tilesat.costmodel.problem import UnsupportedError
from tilesat.hwprofiles.ascend import AscendChip

ACCUMULATOR_BYTES = 4
# The unit in which the transfer engines address memory.
DATA_BLOCK_BYTES = 32
# An MX type has one scale byte for this many elements along K.
MX_GROUP = 32
OUTPUT_BYTES = {"fp32": 4, "int32": 4, "fp16": 2, "bf16": 2, "int8": 1, "fp8": 1}
OUTPUT_BYTES |= {name: 1 for name, plain in FP8_FORMATS.items() if plain == "fp8"}


@dataclass(frozen=True)
class InputType:
    bits: int
    # The name of the profile's constant that gives this type's rate.
    rate_key: str
    # An MMAD pads K to a multiple of this.
    k_alignment: int
    # The types that a product can be written as. The first is the default.
    outputs: tuple[str, ...]
    scaled: bool = False

    @property
    def data_bytes(self) -> float:
        return self.bits / 8

    @property
    def strip(self) -> int:
        """The elements of one data block: the vendor's C0."""
        return DATA_BLOCK_BYTES * 8 // self.bits

    @property
    def stored_bytes(self) -> float:
        """The bytes of one element, with its share of the scales."""
        return self.data_bytes + self.scaled / MX_GROUP

    def macs_per_cycle(self, chip: AscendChip) -> int:
        return int(getattr(chip, self.rate_key))

    def bytes_of(self, elements: Value) -> Value:
        return elements * (self.bits // 8) if self.bits >= 8 else ceil_div(elements, 8 // self.bits)

    def stored_bytes_of(self, elements: Value) -> Value:
        return self.bytes_of(elements) + (ceil_div(elements, MX_GROUP) if self.scaled else 0)


_WEIGHT_ONLY = (
    ". Weight-only quantisation is another operator, whose vector cores widen B before the cube reads it, "
    "and no published timing gives its tiling or the rate of that step"
)
_FROM_NARROW_FLOATS = ("bf16", "fp16", "fp32", "fp8")

INPUT_TYPES = {
    "fp16": InputType(16, "fp16_macs", 16, ("fp16", "bf16", "fp32")),
    "bf16": InputType(16, "fp16_macs", 16, ("bf16", "fp16", "fp32")),
    "fp32": InputType(32, "fp32_macs", 8, ("fp32", "fp16", "bf16")),
    "hf32": InputType(32, "hf32_macs", 8, ("fp32", "fp16", "bf16")),
    "int8": InputType(8, "int8_macs", 32, ("int32", "int8", "fp16", "bf16", "fp32")),
    "fp8": InputType(8, "fp8_macs", 32, _FROM_NARROW_FLOATS),
    "mxfp8": InputType(8, "fp8_macs", 64, _FROM_NARROW_FLOATS, scaled=True),
    "mxfp4": InputType(4, "fp4_macs", 64, _FROM_NARROW_FLOATS, scaled=True),
}
INPUT_TYPES |= {name: INPUT_TYPES[plain] for name, plain in FP8_FORMATS.items()}


def ps_of(time_us: float) -> int:
    return round(time_us * PS_PER_US)


def l0c_bytes(base_m: Value, base_n: Value, buffers: Value) -> Value:
    return base_m * base_n * (ACCUMULATOR_BYTES * buffers)


def with_types(matmul: Matmul, chip: AscendChip) -> Matmul:
    """The matmul with its default types filled in. A type that the chip lacks is refused, never replaced."""
    available = [
        name for name, kind in INPUT_TYPES.items() if kind.macs_per_cycle(chip) and name not in FP8_FORMATS
    ]
    if priced_as(matmul.dtype) not in available:
        raise UnsupportedError(f"this chip's cube has no {matmul.dtype}; it takes {', '.join(available)}")
    if priced_as(matmul.b_dtype) not in ("", priced_as(matmul.dtype)):
        mismatch = f"the Ascend kernels take A and B of one type, not {matmul.dtype} and {matmul.b_dtype}"
        is_weight_only = matmul.dtype in ("fp16", "bf16") and priced_as(matmul.b_dtype) in (
            "int8",
            "int4",
            "fp8",
            "mxfp4",
        )
        raise UnsupportedError(mismatch + _WEIGHT_ONLY * is_weight_only)
    outputs = INPUT_TYPES[matmul.dtype].outputs
    if priced_as(matmul.out_dtype) not in ("", *outputs):
        raise UnsupportedError(
            f"a product of {matmul.dtype} is written as {', '.join(outputs)}, not as {matmul.out_dtype}"
        )
    return replace(matmul, b_dtype=matmul.b_dtype or matmul.dtype, out_dtype=matmul.out_dtype or outputs[0])
