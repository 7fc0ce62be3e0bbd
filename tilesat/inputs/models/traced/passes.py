"""Runs a forward pass under the recorder."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

import torch
from torch.utils._pytree import tree_map_only

from tilesat.inputs.models.traced.examples import Example, arguments_of
from tilesat.inputs.models.traced.recorder import Recorder, Use
from tilesat.inputs.models.traced.shapes_only import KeepLiterals, PassTooLongError, ShapesOnly, tensors_in


@dataclass(frozen=True)
class Pass:
    uses: list[Use]
    # The paths of the parameters that were multiplied.
    reached: set[str]
    failure: Exception | None


def run(model: Any, call: Callable[[], object], *, shapes_only: bool) -> Pass:
    recorder, failure = Recorder(model), None
    with ExitStack() as stack:
        # Torch's fused attention and recurrent layers would hide their matmuls.
        stack.enter_context(patch("torch.backends.mha._is_fastpath_enabled", False))
        stack.enter_context(torch.backends.mkldnn.flags(enabled=False, allow_tf32=None))
        stack.enter_context(torch.no_grad())
        if shapes_only:
            # The meta device has no autocast, and types do not change shapes.
            stack.enter_context(patch("torch.autocast", lambda *_, **__: nullcontext()))
            stack.enter_context(KeepLiterals())
            stack.enter_context(ShapesOnly())
        try:
            with recorder.watching():
                call()
        except Exception as error:  # A model's code may raise anything.
            failure = error
    return Pass(recorder.uses, recorder.reached, failure)


def furthest_pass(model: Any, candidates: Iterable[Mapping[str, Any]]) -> tuple[Pass, Mapping[str, Any]]:
    """The first inputs on which the model runs to its end, or else those on which it gets furthest."""
    attempts: list[tuple[Pass, Mapping[str, Any]]] = []
    for inputs in candidates:
        if any(inputs == tried for _, tried in attempts):
            continue
        attempt = run(model, _caller(model, inputs), shapes_only=True)
        if attempt.failure is None or isinstance(attempt.failure, PassTooLongError):
            return attempt, inputs
        attempts.append((attempt, inputs))
    no_pass = Pass([], set(), TypeError("it takes none of the usual inputs"))
    return max(attempts, key=lambda each: len(each[0].reached), default=(no_pass, {}))


def _caller(model: Any, inputs: Mapping[str, Any]) -> Callable[[], object]:
    flags = {"use_cache": False} if "use_cache" in arguments_of(model) else {}
    return lambda: model(**tree_map_only(Example, Example.tensor, dict(inputs)), **flags)


def has_no_values(model: Any, inputs: Any) -> bool:
    return any(tensor.is_meta for tensor in (*model.parameters(), *tensors_in(inputs)))
