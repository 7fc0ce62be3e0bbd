"""Shortens an autotuner's list of configs to those that the cost model finds fastest."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from tilesat.batches.settings import Chips, Settings
from tilesat.costmodel.ascend.baseline_block import Block, block_count
from tilesat.costmodel.ascend.block_names import BLOCK_COLUMNS
from tilesat.costmodel.ascend.plan import AscendProblem, Output, Plan, Strategy
from tilesat.costmodel.query import Query
from tilesat.hwprofiles.errors import InputError
from tilesat.tables.queries import read_count, read_query, with_block_names

ConfigT = TypeVar("ConfigT")
# The name of a kernel's argument, a function of all of them, or a constant.
Size = str | int | Callable[[Mapping[str, Any]], int]

_TORCH_TYPES = {"float16": "fp16", "bfloat16": "bf16", "float32": "fp32", "int8": "int8"}


def prune(
    configs: Iterable[ConfigT],
    *,
    m: int,
    k: int,
    n: int,
    hw: Chips,
    top: int | None = None,
    **columns: object,
) -> list[ConfigT]:
    """The legal ones of `configs`, fastest first, or the first `top` of those.

    A config is a `triton.Config` or a dict, with BLOCK_M, BLOCK_N and BLOCK_K. The other keywords are shape
    and option columns, such as `dtype` and `trans_b`. Ties keep their order.
    """
    settings = _one_chip(hw, {"m": m, "k": k, "n": n, **columns})
    row = {**settings.shape, **settings.options, "kernel": "triton"}
    problem, most = read_query(row, settings.profiles[0]).problem, read_count(top, "top")
    timed = []
    for place, config in enumerate(configs):
        if (time_ps := _time_ps(problem, _settings_of(config, place))) is not None:
            timed.append((time_ps, place, config))
    return [config for *_, config in sorted(timed)][:most]


def early_config_prune(
    hw: Chips, *, top: int = 5, m: Size = "M", k: Size = "K", n: Size = "N", **columns: object
) -> Callable[..., list[Any]]:
    """A hook for `triton.autotune(..., prune_configs_by={"early_config_prune": hook})`.

    `m`, `k` and `n` name the kernel's arguments. Unless `dtype` is given, it is that of the first tensor.
    """
    # A wrong argument should fail here, and not at the kernel's first launch.
    _one_chip(hw, columns)
    read_count(top, "top")

    def hook(configs: list[Any], named_args: Mapping[str, Any], **keywords: Any) -> list[Any]:
        arguments = {**named_args, **keywords}
        sizes = {name: _size(name, size, arguments) for name, size in (("m", m), ("k", k), ("n", n))}
        # An expert that gets no tokens has nothing to time.
        if 0 in sizes.values():
            return configs[:top]
        stated: dict[str, Any] = {**_type_of_first_tensor(arguments), **columns, **sizes}
        if kept := prune(configs, hw=hw, top=top, **stated):
            return kept
        # The autotuner fails on an empty list, and the compiler has the last word.
        warnings.warn("tilesat finds no legal config in the list, so all are kept", stacklevel=2)
        return configs

    return hook


def _one_chip(hw: Chips, columns: Mapping[str, object]) -> Settings:
    settings = Settings.read(hw, columns=dict(columns))
    if len(settings.profiles) != 1:
        raise InputError("prune takes one chip, as `hw`")
    return settings


def _settings_of(config: Any, place: int) -> dict[str, Any]:
    """A `triton.Config` has the blocks in `kwargs`, and its compiler options as attributes."""
    attributes = {} if isinstance(config, Mapping) else getattr(config, "__dict__", {})
    keywords = config if isinstance(config, Mapping) else getattr(config, "kwargs", {})
    stated = {name: value for name, value in attributes.items() if value is not None}
    stated |= {str(name).replace("BLOCK_SIZE_", "BLOCK_"): value for name, value in keywords.items()}
    if missing := [column.name for column in BLOCK_COLUMNS if stated.get(column.name) is None]:
        raise InputError(f"config {place + 1} has no {' or '.join(missing)}")
    return stated


def _time_ps(problem: AscendProblem, stated: Mapping[str, Any]) -> int | None:
    """None for an illegal config.

    Single buffering has no cost model, so its loads are taken to overlap nothing.
    """
    blocks = {column.name: read_count(stated[column.name], column.name) for column in BLOCK_COLUMNS}
    query = with_block_names(Query(problem), blocks)
    block = Block(query.pins["baseM"], query.pins["baseN"])
    plan = Plan(
        **query.pins,
        strategy=Strategy.BASIC.value,
        usedCoreNum=min(problem.chip.cores, block_count(problem, block)),
        dbL0C=2 if stated.get("limit_auto_multi_buffer_of_local_buffer") == "no-limit" else 1,
        unit_flag=0,
        l1BufferNum=2 if stated.get("multibuffer", True) else 1,
        mTailCnt=1,
        nTailCnt=1,
        skSingleCoreK=problem.matmul.k,
        output=Output.DIRECT.value,
    )
    return None if query.breaches(plan) else int(query.target.time_ps(query.problem, plan))


def _size(name: str, size: Size, arguments: Mapping[str, Any]) -> int:
    if callable(size):
        return size(arguments)
    if isinstance(size, str) and size not in arguments:
        raise InputError(f"the kernel has no argument {size!r}; give {name}= one of {', '.join(arguments)}")
    return arguments[size] if isinstance(size, str) else size


def _type_of_first_tensor(arguments: Mapping[str, Any]) -> dict[str, str]:
    tensors = (value for value in arguments.values() if hasattr(value, "data_ptr"))
    names = (str(tensor.dtype).removeprefix("torch.") for tensor in tensors)
    return next(({"dtype": _TORCH_TYPES.get(name, name)} for name in names), {})
