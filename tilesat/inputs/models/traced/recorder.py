"""Records each product with a weight in a forward pass."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, count
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tilesat.inputs.models.network import Routing, Weight
from tilesat.inputs.models.traced.shapes_only import CHOICES, aten, choice_width, tensors_in

# Where each product has its two factors among its arguments.
_FIRST_FACTOR = {
    **dict.fromkeys((aten.mm, aten.bmm, aten.mv, aten._grouped_mm, aten._int_mm, aten._scaled_mm), 0),
    **dict.fromkeys((aten.addmm, aten.addmm_, aten.baddbmm, aten.addmv), 1),
}


@dataclass(frozen=True)
class Use:
    """One matmul. The weight's name is its whole path in the model."""

    weight: Weight
    # Equal for two uses of one matrix; a parameter may be cut into several.
    matrix: object
    # Equal for two layers that are called with the same tensor.
    source: object = None


@dataclass(frozen=True)
class _Choice:
    """A top-k or an argmax, which may be a router's."""

    serial: int
    rows: int
    picks: int
    width: int


class Recorder(TorchDispatchMode):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.uses: list[Use] = []
        self.reached: set[str] = set()
        self._model = model
        self._parameters = parameters_of(model)
        # For storage that holds only constants, the paths of the matrices that went into it.
        self._origins: WeakKeyDictionary[Any, tuple[str, ...]] = WeakKeyDictionary()
        # Addresses are reused, so activations are told apart by number.
        self._serials: WeakKeyDictionary[Any, int] = WeakKeyDictionary()
        self._next_serial = count()
        self._calls: list[tuple[str, object, int]] = []
        self._choices: list[_Choice] = []
        # For each bank of experts and router's choice: its index in `uses`, and the rows taken so far.
        self._banks: dict[object, int] = {}
        self._visits: dict[object, int] = defaultdict(int)

    @contextmanager
    def watching(self) -> Iterator[None]:
        for buffer in self._model.buffers():
            self._origins[_storage(buffer)] = ()
        for path, parameter in self._parameters.items():
            tied = self._origins.get(_storage(parameter), ())
            self._origins[_storage(parameter)] = (*tied, path) if parameter.ndim > 1 else tied
        with ExitStack() as stack:
            for path, module in self._model.named_modules():
                stack.enter_context(module.register_forward_pre_hook(partial(self._enter_module, path)))
                stack.enter_context(module.register_forward_hook(self._leave_module, always_call=True))
            with self:
                yield

    def _enter_module(self, path: str, module: Any, args: Any) -> None:
        source, rows = None, 0
        if inputs := tensors_in(args):
            first = inputs[0]
            serial = self._serials.setdefault(_storage(first), next(self._next_serial))
            source = (serial, first.storage_offset(), first.shape)
            rows = first.shape[:-1].numel()
        self._calls.append((path, source, rows))

    def _leave_module(self, module: Any, args: Any, result: Any) -> None:
        self._calls.pop()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if (first := _FIRST_FACTOR.get(func.overloadpacket)) is not None:
            self._record(func, args[first], args[first + 1])
        elif func in CHOICES:
            width = choice_width(func, args)
            picks = args[1] if func is aten.topk.default else 1
            self._choices.append(_Choice(len(self._choices), args[0].numel() // width, picks, width))
        elif not func.is_view:
            self._follow_constants(tensors_in(args), tensors_in(result))
        return result

    def _follow_constants(self, operands: list[Any], results: list[Any]) -> None:
        """A weight that is cast, scaled, masked or joined to another is still a weight."""
        origins = [self._origins.get(_storage(operand)) for operand in operands if operand.ndim]
        if origins and None not in origins:
            paths = tuple(dict.fromkeys(path for origin in origins for path in origin or ()))
            for result in results:
                self._origins[_storage(result)] = paths
        else:
            for result in results:
                self._origins.pop(_storage(result), None)

    def _record(self, func: Any, rows: Any, matrix: Any) -> None:
        matrix = matrix.unsqueeze(-1) if matrix.ndim == 1 else matrix
        if not self._origins.get(_storage(matrix)):
            rows, matrix = matrix.mT, rows.mT  # W @ x is listed as its transpose.
        paths = self._origins.get(_storage(matrix))
        if not paths or not rows.numel() or not matrix.numel():
            return
        self.reached.update(paths)
        caller, source, _ = self._calls[-1]
        path = next((path for path in paths if path.startswith(f"{caller}.")), paths[0])
        *batches, k, n = matrix.shape
        batch = batches[0] if batches and matrix.stride(0) else 1
        weight = Weight(
            layer_name(path),
            k,
            n,
            count=1,
            bias=func.overloadpacket is aten.addmm or has_bias(path, self._parameters),
            stored_nk=matrix.stride(-2) <= matrix.stride(-1),
            rows=rows.numel() // k // batch,
            batch=batch,
            dtypes=(str(rows.dtype), str(matrix.dtype)),
        )
        use = Use(weight, (id(self._parameters[path]), matrix.storage_offset()), source)
        if func.overloadpacket is aten._grouped_mm:
            self._record_grouped(use, visits=rows.numel() // k)
        elif not self._record_expert(use, path):
            self.uses.append(use)

    def _record_grouped(self, use: Use, visits: int) -> None:
        """All the experts in one call. The rows of the calling module's input are the tokens."""
        tokens = self._calls[-1][2]
        if self._choices and self._choices[-1].rows * self._choices[-1].picks == visits:
            tokens = self._choices[-1].rows
        if not tokens or visits % tokens:
            tokens = visits
        routing = Routing(use.weight.batch, visits // tokens)
        self.uses.append(replace(use, weight=replace(use.weight, rows=tokens, batch=1, routing=routing)))

    def _record_expert(self, use: Use, path: str) -> bool:
        """Gather the experts that run one by one after a router's choice, or all on every token."""
        weight = use.weight
        bank = bank_of(self._model, path, weight.k * weight.n)
        if bank is None or not self._choices or self._choices[-1].width < bank[1]:
            return False
        (name, experts), choice = bank, self._choices[-1]
        key = (name, choice.serial)
        self._visits[key] += (weight.rows or 0) * weight.batch
        top_k = max(1, round(self._visits[key] / choice.rows))
        routing = Routing(experts, min(choice.picks, experts) if top_k >= experts else top_k)
        gathered = Use(replace(weight, name=name, rows=choice.rows, batch=1, routing=routing), name)
        place = self._banks.setdefault(key, len(self.uses))
        self.uses[place : place + 1] = [gathered]
        return True


def parameters_of(model: Any) -> dict[str, Any]:
    """Tied weights come under each of their paths. Quantized layers keep their weights as buffers."""
    buffers = [(path, each) for path, each in model.named_buffers() if path.endswith("weight")]
    return dict(chain(model.named_parameters(remove_duplicate=False), buffers))


def layer_name(path: str) -> str:
    return path.removesuffix(".weight")


def has_bias(path: str, parameters: dict[str, Any]) -> bool:
    owner, dot, leaf = path.rpartition(".")
    return (
        owner + dot + (leaf.replace("weight", "bias") if "weight" in leaf else f"{leaf}_bias") in parameters
    )


def bank_of(model: Any, path: str, matrix_elements: int) -> tuple[str, int] | None:
    """The name and size of the bank of routed experts that this parameter holds or belongs to, if any."""
    if listed := re.fullmatch(r"((?:.*\.)?(?!shared)\w*experts)\.(\D*)\d+(\..+)", path):
        container, prefix, rest = listed.groups()
        children = model.get_submodule(container).named_children()
        return layer_name(f"{container}.{prefix}*{rest}"), sum(name[-1].isdigit() for name, _ in children)
    owner = model.get_submodule(path.rpartition(".")[0])
    described = f"{path} {type(owner).__name__}".lower()
    if "expert" not in described or "shared" in described:
        return None
    experts = getattr(owner, path.rpartition(".")[2]).numel() // matrix_elements
    return (layer_name(path), experts) if experts > 1 else None


def _storage(tensor: Any) -> Any:
    """What a tensor and all its views share. A sparse tensor has none, and is not followed."""
    return tensor.untyped_storage() if tensor.layout == torch.strided else torch.UntypedStorage()
