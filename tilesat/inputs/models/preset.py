"""A dense decoder's matmuls as tt-metal's tt_transformers runs them, in decode and in prefill."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from tilesat.costmodel.algebra import ceil_div, round_up
from tilesat.costmodel.matmul import Matmul
from tilesat.costmodel.registry import target_for
from tilesat.costmodel.tensix import FIDELITIES, TILE
from tilesat.costmodel.ttnn.layer import l1
from tilesat.costmodel.ttnn.layer.chain import Layer, Step
from tilesat.costmodel.ttnn.options import OPTION_COLUMNS, OTHER_B_DTYPES, Preset, Role, TtnnProblem
from tilesat.costmodel.ttnn.tt_transformers import (
    DECODE_ROWS,
    RING_CHIPS,
    SHORT_PREFILL_ROWS,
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
from tilesat.inputs.models.preset_models import HEAD_PRECISION, Precision, StackModel, family_of, stack_model
from tilesat.inputs.source import ROW_CHIP, Row

_USUAL_CHIP = "blackhole-p150a"
_ROLES = {
    "self_attn.qkv_proj": Role.QKV,
    "self_attn.o_proj": Role.WO,
    "mlp.gate_up_proj": Role.GATE_UP,
    "mlp.down_proj": Role.DOWN,
    "lm_head": Role.LM_HEAD,
}
_POST_NORM_FAMILIES = ("gemma2", "gemma3")
# A longer prefill runs as a batch of pieces with this many rows.
_USUAL_CAP, _LOW_CAP = 1024, 512
_HEAD_COLUMNS_A_CORE, _BLACKHOLE_HEAD_COLUMNS = 668, 16032
_BLACKHOLE_HEAD_COLUMNS_BY_CHIPS = {4: 4008, 8: 1002}
_COLUMNS = {column.name: column for column in OPTION_COLUMNS}


def preset_rows(net: Network, document: Mapping[str, object]) -> list[Row]:
    """`net` has its parallel weights fused. Sizes depend on the chip, so each chip gets rows of its own."""
    _check_supported(net)
    profiles = net.options.chips or (load_profile(_USUAL_CHIP),)
    if not net.options.chips:
        net.note(f"the preset's rows are for {_USUAL_CHIP}; --hw names another chip")
    model = stack_model(net.config, document, net.options.path)
    has_post_norms = family_of(net.config, document) in _POST_NORM_FAMILIES
    stacks = [_Stack(net, model, has_post_norms, profile) for profile in profiles]
    net.note(
        f"types and kernel configs are those of tt_transformers' {stacks[0].setting} setting for {model.name}"
    )
    for stack in stacks:
        if min(stack.chip.grid) < min(USUAL_GRID):
            net.note(f"{stack.profile.name} lacks the 8x8 grid that most of tt_transformers' configs need")
    return [row for stack in stacks for tokens in net.options.tokens for row in stack.rows(tokens)]


def preset_error(cause: object) -> InputError:
    return InputError(f"--preset has rules for dense decoders of Llama's form, and {cause}")


def padded_length(tokens: int) -> int:
    """The length to which the stack pads a pass of this many tokens."""
    lengths = (DECODE_ROWS, SHORT_PREFILL_ROWS, _USUAL_CAP)
    return next((length for length in lengths if tokens <= length), 1 << (tokens - 1).bit_length())


def _check_supported(net: Network) -> None:
    names = [weight.name for weight in net.weights]
    if others := [name for name in names if name not in _ROLES]:
        raise preset_error(f"none for {', '.join(dict.fromkeys(others))}; without it, any model is planned")


@dataclass(frozen=True)
class _Stack:
    """The model on one chip."""

    net: Network
    model: StackModel
    has_post_norms: bool
    profile: Profile

    @property
    def chip(self) -> TtnnChip:
        chip = self.profile.chips.get("ttnn")
        if not isinstance(chip, TtnnChip):
            raise InputError(f"--preset is for TT-NN, which {self.profile.name} does not run")
        return chip

    @property
    def chips(self) -> int:
        return self.net.options.tp

    @property
    def setting(self) -> str:
        return "performance" if self.net.options.preset == Preset.TT_TRANSFORMERS_PERFORMANCE else "accuracy"

    @property
    def gathers_before_wo(self) -> bool:
        """Whether WO is fused with an all-gather, which needs WO to divide evenly over a row of 8 cores."""
        return self.chips == RING_CHIPS and self.net.config.hidden % (TILE * RING_CHIPS * USUAL_GRID[0]) == 0

    def rows(self, tokens: int) -> Iterator[Row]:
        length = padded_length(tokens)
        if length != tokens:
            self.net.note(f"the stack pads {tokens} token{'s' * (tokens > 1)} to {length} rows")
        for role, weight in self._stored_weights:
            matmul, options = self._matmul(role, weight, length), self._options(role, length)
            is_decode = matmul.m == DECODE_ROWS
            # The head has one config for both phases, which must fit beside decode's tensors.
            step = Step(role, weight.n if role == Role.LM_HEAD else 0)
            held = l1.reserved_bytes(self._layer, step) if is_decode else l1.setup_bytes(self.chip)
            options["l1_reserved"] = self.chip.l1_reserved + held
            passes = self._head_passes(tokens) if role == Role.LM_HEAD else 1
            sizes = ("m", "k", "n", "batch", "dtype", "b_dtype", "out_dtype")
            yield {
                "name": weight.name,
                **{name: getattr(matmul, name) for name in sizes},
                # The stack adds a bias with an op of its own.
                **{"trans_a": 0, "trans_b": 0, "bias": 0},
                "count": weight.count * passes,
                "tokens": tokens,
                **({"weight_copies": weight.count} if passes > 1 else {}),
                **{"hw": self.profile.name, ROW_CHIP: self.profile.name, "kernel": "ttnn"},
                **{name: _COLUMNS[name].show(value) for name, value in options.items()},
                **({"preset_post_norms": 1} if self.has_post_norms else {}),
            }

    @cached_property
    def _layer(self) -> Layer:
        problems: dict[Step, TtnnProblem] = {}
        pieces = {}
        for role, weight in self._stored_weights:
            matmul, options = self._matmul(role, weight, DECODE_ROWS), self._options(role, DECODE_ROWS)
            problem = target_for("ttnn").problem(matmul, self.profile, "ttnn", options)
            problems[Step.of(problem)] = problem
            if role == Role.LM_HEAD:
                pieces[Step.of(problem)] = weight.count
        return Layer(problems, self.net.config.layers, pieces, self.has_post_norms)

    @cached_property
    def _stored_weights(self) -> list[tuple[Role, Weight]]:
        roles = ((_ROLES[weight.name], weight) for weight in self.net.weights)
        return [(role, part) for role, weight in roles for part in self._parts(role, weight)]

    def _parts(self, role: Role, weight: Weight) -> list[Weight]:
        """The matrices in which one chip stores a weight."""
        if role == Role.GATE_UP:
            width = self._mlp_width(weight.n // 2)
            return [replace(weight, name=f"mlp.{name}_proj", n=width) for name in ("gate", "up")]
        if role == Role.DOWN:
            return [replace(weight, k=self._mlp_width(weight.k))]
        if role == Role.WO and self.gathers_before_wo:
            return [replace(weight, k=weight.k * self.chips, n=weight.n // self.chips)]
        if role != Role.LM_HEAD:
            return [weight]
        pieces, rest = divmod(round_up(weight.n, TILE), width := self._head_piece_columns(weight))
        whole = replace(weight, n=width, count=pieces)
        last = replace(weight, name=f"{weight.name}.last" if pieces else weight.name, n=rest, count=1)
        return [part for part in (whole, last) if part.n and part.count]

    def _mlp_width(self, width: int) -> int:
        padded = round_up(width, self.model.mlp_multiple_tiles * TILE or 1)
        if padded != width:
            self.net.note(f"the stack pads the MLP's width on a chip from {width} to {padded}")
        return padded

    def _head_piece_columns(self, head: Weight) -> int:
        if is_blackhole(self.chip):
            return _BLACKHOLE_HEAD_COLUMNS_BY_CHIPS.get(self.chips, _BLACKHOLE_HEAD_COLUMNS)
        return _HEAD_COLUMNS_A_CORE * head_cores(ceil_div(head.k, TILE)).count

    def _head_passes(self, tokens: int) -> int:
        head_rows = self.net.options.head_rows
        if tokens > DECODE_ROWS and not head_rows:
            self.net.note(f"prefill gives the LM head only its last {DECODE_ROWS} tokens; see --head-rows")
        return ceil_div(min(tokens, head_rows or 1), DECODE_ROWS)

    def _matmul(self, role: Role, weight: Weight, length: int) -> Matmul:
        m, batch = self._pieces_of_m(role, length)
        narrow = self.model.narrow_dtype
        dtype, out_dtype = "bf16", "bfp8_b" if role == Role.LM_HEAD else "bf16"
        if role == Role.WO and length > DECODE_ROWS:
            dtype = out_dtype = narrow
        if role == Role.DOWN:
            dtype, out_dtype = narrow, narrow if length > SHORT_PREFILL_ROWS else "bf16"
        b_dtype = self._precision(role, length).b_dtype
        return Matmul(m, weight.k, weight.n, batch=batch, dtype=dtype, b_dtype=b_dtype, out_dtype=out_dtype)

    def _pieces_of_m(self, role: Role, length: int) -> tuple[int, int]:
        """The rows of one product, and the products of one call."""
        if role == Role.LM_HEAD:
            return DECODE_ROWS, 1
        has_low_cap = is_blackhole(self.chip) or self.chips == self.model.short_pieces_on
        cap = _LOW_CAP if role == Role.GATE_UP and has_low_cap else _USUAL_CAP
        # At such lengths QKV and down are minimal_matmul, which folds the pieces into one product.
        return (length, 1) if length <= cap or role in (Role.QKV, Role.DOWN) else (cap, length // cap)

    def _precision(self, role: Role, length: int) -> Precision:
        model, setting = self.model, self.setting == "performance"
        if role == Role.QKV and length > DECODE_ROWS and not model.prefill_qkv_has_fp32:
            return model.attention[setting]._replace(fp32_dest_acc=0)
        others = {Role.GATE_UP: model.gate_up[setting], Role.DOWN: model.down, Role.LM_HEAD: HEAD_PRECISION}
        return others.get(role, model.attention[setting])

    def _options(self, role: Role, length: int) -> dict[str, int]:
        (m, batch), precision = self._pieces_of_m(role, length), self._precision(role, length)
        is_one_p150 = self.chips == 1 and self.profile.shipped_name.startswith("blackhole-p150")
        is_gathered = role == Role.WO and self.gathers_before_wo
        is_mixed = self.model.has_wider_layers and precision.b_dtype == "bfp4_b"
        call = call_options(role, m, batch, is_gathered)
        return {
            "fidelity": FIDELITIES.index(precision.fidelity),
            "fp32_dest_acc": precision.fp32_dest_acc,
            "packer_l1_acc": 1,
            **call,
            "shared_b": int(batch > 1 or call["fuse_batch"]),
            "other_b_dtype": OTHER_B_DTYPES.index("bfp8_b" if is_mixed else "none"),
            "preset": self.net.options.preset,
            "preset_role": role,
            "preset_heads": self.net.split_heads(self.net.config.heads) if role == Role.WO else 0,
            "preset_workers": self.model.bank_workers if is_one_p150 else 0,
            "preset_chips": self.chips if self.chips > 1 else 0,
            "preset_gathered": int(is_gathered),
        }
