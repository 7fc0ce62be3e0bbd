"""Lets a model without weights run: its tensors are on the meta device, where they have only a shape.

Models also branch on token ids, masks and routing choices. Small tensors that do not depend on the weights
therefore keep their values, on the CPU. A top-k or argmax of unknown scores picks each candidate in turn.
"""

from contextlib import suppress
from typing import Any
from weakref import WeakSet

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

aten = torch.ops.aten

# About ten times what the deepest published transformer takes. A scan over a long sequence can pass it.
MAX_OPERATIONS = 400_000
_MAX_KNOWN_ELEMENTS = 2**22
CHOICES = (aten.topk.default, aten.max.dim, aten.argmax.default)


class PassTooLongError(RuntimeError):
    pass


class KeepLiterals(TorchFunctionMode):
    """`torch.tensor([1, 2], device=x.device)` would lose its values before the dispatcher saw it."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        is_literal = func in (torch.tensor, torch.as_tensor) and args
        if is_literal and (str(kwargs.get("device")) == "meta" or isinstance(args[0], int)):
            kwargs = {**kwargs, "device": "cpu"}
        return func(*args, **kwargs)


class ShapesOnly(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self._operations = 0
        # Storages on the CPU into which unknown values have been written.
        self._overwritten: WeakSet[Any] = WeakSet()
        self._layouts: dict[object, tuple[Any, Any, Any]] = {}

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self._operations += 1
        if self._operations > MAX_OPERATIONS:
            raise PassTooLongError(f"it takes over {MAX_OPERATIONS:,} operations")
        kwargs = kwargs or {}
        if func.is_view:
            return func(*args, **kwargs)
        # Recurrent layers insist that their first state is on the device of their weights.
        is_float = (kwargs.get("dtype") or torch.int).is_floating_point
        is_state = func is aten.zeros.default and is_float and len(args[0]) > 1
        is_known = not is_state and all(map(self._is_known, tensors_in(args, kwargs)))
        if is_known and self._is_small(func, args, kwargs):
            with suppress(NotImplementedError):  # The CPU lacks a few operations on integers.
                return func(*args, **_on_device(kwargs, "cpu"))
        result = self._shape_of(func, args, kwargs)
        if func._schema.is_mutable and "out" not in kwargs:
            if not args[0].is_meta:
                self._overwritten.add(args[0].untyped_storage())
            return args[0]
        return _chosen_evenly(func, args, result) if func in CHOICES else result

    def _is_known(self, tensor: Any) -> bool:
        return not tensor.is_meta and tensor.untyped_storage() not in self._overwritten

    def _is_small(self, func: Any, args: Any, kwargs: Any) -> bool:
        try:
            results = tensors_in(self._shape_of(func, args, kwargs))
        except RuntimeError:  # The result's size depends on the values.
            return True
        return all(result.numel() <= _MAX_KNOWN_ELEMENTS for result in results)

    def _shape_of(self, func: Any, args: Any, kwargs: Any) -> Any:
        """Torch works most shapes out slowly, in Python, and each layer asks for the same ones."""
        if func is aten._grouped_mm.default:  # Torch's own rule demands bf16 and aligned sizes.
            return args[0].new_empty((*args[0].shape[:-1], args[1].shape[-1]), device="meta")
        if func in (aten.index.Tensor, aten.index_put_.default, aten.index_put.default):
            args = (args[0], self._masks_as_indices(args[1]), *args[2:])
        key = (func, _signature(args), _signature(list(kwargs.items())))
        if layout := self._layouts.get(key):
            return torch.empty_strided(layout[0], layout[1], dtype=layout[2], device="meta")
        args, kwargs = tree_map_only(torch.Tensor, lambda tensor: tensor.to("meta"), (args, kwargs))
        result = func(*args, **_on_device(kwargs, "meta"))
        if isinstance(result, torch.Tensor) and torch.Tag.inplace_view not in func.tags:
            self._layouts[key] = (result.shape, result.stride(), result.dtype)
        return result

    def _masks_as_indices(self, indices: list[Any]) -> list[Any]:
        expanded: list[Any] = []
        for index in indices:
            is_known_mask = index is not None and index.dtype == torch.bool and self._is_known(index)
            expanded += index.nonzero(as_tuple=True) if is_known_mask else [index]
        return expanded


def tensors_in(*values: Any) -> list[Any]:
    found = []
    for value in values:
        if isinstance(value, torch.Tensor):
            found.append(value)
        elif isinstance(value, list | tuple | dict):
            found += tensors_in(*(value.values() if isinstance(value, dict) else value))
    return found


def choice_width(func: Any, args: Any) -> int:
    """How many candidates one of `CHOICES` picks from."""
    position = 2 if func is aten.topk.default else 1
    axis = args[position] if len(args) > position else -1
    return int(args[0].shape[-1 if axis is None else axis]) if args[0].ndim else 1


def _chosen_evenly(func: Any, args: Any, result: Any) -> Any:
    indices = tensors_in(result)[-1]
    if indices.numel() > _MAX_KNOWN_ELEMENTS:
        return result
    in_turn = (torch.arange(indices.numel()) % choice_width(func, args)).view(indices.shape)
    return in_turn if func is aten.argmax.default else (result[0], in_turn)


def _on_device(kwargs: dict[str, Any], device: str) -> dict[str, Any]:
    return {**kwargs, "device": torch.device(device)} if "device" in kwargs else kwargs


def _signature(value: Any) -> object:
    if isinstance(value, torch.Tensor):
        return value.shape, value.stride(), value.dtype
    if isinstance(value, list | tuple):
        return tuple(map(_signature, value))
    return type(value), value
