"""A dense decoder's matmuls as tt-metal's tt_transformers runs them, in decode and in prefill."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from tilesat.costmodel.algebra import ceil_div, round_up
from tilesat.costmodel.tensix import TILE
from tilesat.costmodel.ttnn.options import OPTION_COLUMNS, Preset, Role
from tilesat.costmodel.ttnn.tt_transformers import (
    DECODE_ROWS,
    USUAL_GRID,
    call_options,
    head_cores,
    is_blackhole,
)
from tilesat.hwprofiles.errors import InputError
from tilesat.hwprofiles.loader import load_profile
from tilesat.hwprofiles.profile import Profile
from tilesat.hwprofiles.ttnn import TtnnChip
from tilesat.inputs.models.network import Network, Weight
from tilesat.inputs.source import ROW_CHIP, Row

_USUAL_CHIP = "blackhole-p150a"
_ROLES = {
    "self_attn.qkv_proj": Role.QKV,
    "self_attn.o_proj": Role.WO,
    "mlp.gate_up_proj": Role.GATE_UP,
    "mlp.down_proj": Role.DOWN,
    "lm_head": Role.LM_HEAD,
}
# The stack tunes this model by name. Its layers, and the k and n of its weights in the order of _ROLES:
_LLAMA_8B = (32, [(4096, 6144), (4096, 4096), (4096, 28672), (14336, 4096), (4096, 128256)])
# A longer prefill runs as a batch of pieces with this many rows.
_USUAL_CAP, _LOW_CAP = 1024, 512
_HEAD_COLUMNS_A_CORE, _BLACKHOLE_HEAD_COLUMNS = 668, 16032
_COLUMNS = {column.name: column for column in OPTION_COLUMNS}


def preset_rows(net: Network) -> list[Row]:
    """`net` has its parallel weights fused. Sizes depend on the chip, so each chip gets rows of its own."""
    _check_served(net)
    profiles = net.options.chips or (load_profile(_USUAL_CHIP),)
    if not net.options.chips:
        net.note(f"the preset's rows are for {_USUAL_CHIP}; --hw names another chip")
    net.note(
        "types and fidelity are those that tt_transformers gives Llama 3; "
        "--b-dtype and --fidelity set others, for the baseline too"
    )
    if net.options.tp > 1:
        net.note("the baseline applies tt_transformers' rules for one chip to these shapes")
    stacks = [_Stack(net, profile) for profile in profiles]
    for stack in stacks:
        if min(stack.chip.grid) < min(USUAL_GRID):
            net.note(
                f"{stack.profile.name} lacks the 8x8 grid that most of tt_transformers' configs need; "
                "if your runtime offers it, as an n300 does with Ethernet dispatch, add @grid=8x8"
            )
    return [row for stack in stacks for tokens in net.options.tokens for row in stack.rows(tokens)]


def unserved(cause: object) -> InputError:
    return InputError(f"--preset has rules for dense decoders of Llama's form, and {cause}")


def _check_served(net: Network) -> None:
    names = [weight.name for weight in net.weights]
    if others := [name for name in names if name not in _ROLES]:
        raise unserved(f"none for {', '.join(dict.fromkeys(others))}; without it, any model is planned")


@dataclass(frozen=True)
class _Stack:
    """The model on one chip."""

    net: Network
    profile: Profile

    @property
    def chip(self) -> TtnnChip:
        chip = self.profile.chips.get("ttnn")
        if not isinstance(chip, TtnnChip):
            raise InputError(f"--preset is for TT-NN, which {self.profile.name} does not run")
        return chip

    @property
    def is_whole_llama_8b(self) -> bool:
        return (self.net.config.layers, [(weight.k, weight.n) for weight in self.net.weights]) == _LLAMA_8B

    def rows(self, tokens: int) -> Iterator[Row]:
        for weight in self.net.weights:
            role = _ROLES[weight.name]
            m, batch = self._pieces_of_m(role, tokens)
            for part in self._parts(weight, role, tokens):
                shape = {"name": part.name, "m": m, "k": part.k, "n": part.n, "batch": batch}
                use = {"trans_a": 0, "trans_b": 0, "bias": int(part.bias), "count": part.count}
                where = {"hw": self.profile.name, ROW_CHIP: self.profile.name, "kernel": "ttnn"}
                yield (
                    shape
                    | self._types(role)
                    | use
                    | {"tokens": tokens}
                    | where
                    | self._options(role, m, batch)
                )

    def _pieces_of_m(self, role: Role, tokens: int) -> tuple[int, int]:
        """The rows of one product, and the products of one call."""
        if tokens <= DECODE_ROWS or role == Role.LM_HEAD:
            if tokens < DECODE_ROWS:
                self.net.note(f"decode pads its tokens to {DECODE_ROWS} rows")
            return DECODE_ROWS, 1
        has_low_cap = role == Role.GATE_UP and (is_blackhole(self.chip) or self.is_whole_llama_8b)
        cap = _LOW_CAP if has_low_cap else _USUAL_CAP
        # At such lengths QKV and down are minimal_matmul, which takes any number of rows.
        if tokens <= cap or role in (Role.QKV, Role.DOWN):
            return tokens, 1
        if tokens % cap:
            self.net.note(f"{tokens} tokens are padded to {round_up(tokens, cap)} where m is at most {cap}")
        return cap, ceil_div(tokens, cap)

    def _parts(self, weight: Weight, role: Role, tokens: int) -> list[Weight]:
        """The matrices that the stack stores a weight as."""
        if role == Role.GATE_UP:
            return [replace(weight, name=f"mlp.{name}_proj", n=weight.n // 2) for name in ("gate", "up")]
        if role != Role.LM_HEAD:
            return [weight]
        head_rows = self.net.options.head_rows
        if tokens > DECODE_ROWS and not head_rows:
            self.net.note(f"prefill gives the LM head only its last {DECODE_ROWS} tokens; see --head-rows")
        passes = ceil_div(min(tokens, head_rows or 1), DECODE_ROWS)
        pieces, rest = divmod(weight.n, width := self._head_piece_columns(weight))
        whole = replace(weight, n=width, count=passes * pieces)
        last = replace(weight, name=f"{weight.name}.last" if pieces else weight.name, n=rest, count=passes)
        return [part for part in (whole, last) if part.n and part.count]

    def _head_piece_columns(self, head: Weight) -> int:
        if is_blackhole(self.chip):
            return _BLACKHOLE_HEAD_COLUMNS
        return _HEAD_COLUMNS_A_CORE * head_cores(ceil_div(head.k, TILE)) // TILE * TILE

    def _types(self, role: Role) -> Row:
        is_coarse = self.net.options.preset == Preset.TT_TRANSFORMERS_PERFORMANCE and role == Role.GATE_UP
        b_dtype, fidelity = ("bfp4_b", "LoFi") if is_coarse else ("bfp8_b", "HiFi2")
        return {"dtype": "bf16", "b_dtype": b_dtype, "out_dtype": "bf16", "fidelity": fidelity}

    def _options(self, role: Role, m: int, batch: int) -> Row:
        is_p150 = self.profile.shipped_name.startswith("blackhole-p150")
        values = {
            "fp32_dest_acc": 0,
            "packer_l1_acc": 1,
            **call_options(role, m * batch),
            "shared_b": int(batch > 1),
            "preset": self.net.options.preset,
            "preset_role": role,
            "preset_heads": self.net.split_heads(self.net.config.heads) if role == Role.WO else 0,
            "preset_workers": 2 if is_p150 and self.is_whole_llama_8b else 0,
        }
        return {name: _COLUMNS[name].show(value) for name, value in values.items()}
