"""One trace of a family's formula for all queries that differ only in the matmul's sizes."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, NoReturn, Protocol

from tilesat.costmodel.algebra import Value
from tilesat.costmodel.family import AnyFamily
from tilesat.costmodel.problem import AnyProblem, Problem
from tilesat.costmodel.query import Query
from tilesat.solver.engine.shape_tape import NeedsSizesError, OnTape, ShapeValue, Tape
from tilesat.solver.engine.trace import Formula, Trace

SIZES = ("m", "k", "n", "batch")
# A tape's inputs are the sizes, and then these two.
PROBLEM_SLOT, MODEL_SLOT = len(SIZES), len(SIZES) + 1
_START = -1


class Model(Protocol):
    query: Query
    family: AnyFamily
    stand_in: Value

    def __init__(self, query: Query, family: AnyFamily) -> None: ...

    def formula(self, variables: Mapping[str, Value]) -> Formula: ...


@dataclass(frozen=True, eq=False)
class _AnyShape(Problem[Any, Any], OnTape):
    """Stands for the problem while its formula is traced. It equals no other, so no cache mixes them up."""

    __hash__ = object.__hash__
    __eq__ = object.__eq__

    @classmethod
    def on(cls, tape: Tape, problem: AnyProblem) -> "_AnyShape":
        # Copied and then changed, because each check of the constructor would count as an `if`.
        matmul = copy.copy(problem.matmul)
        for slot, name in enumerate(SIZES):
            object.__setattr__(matmul, name, ShapeValue(tape, slot))
        any_shape = cls(matmul, problem.profile, problem.kernel, problem.options)
        # These are no fields, so that a changed copy, which is another problem, lacks them.
        object.__setattr__(any_shape, "tape", tape)
        object.__setattr__(any_shape, "slot", PROBLEM_SLOT)
        return any_shape

    def __getattr__(self, name: str) -> NoReturn:
        raise NeedsSizesError(name) if name in ("tape", "slot") else AttributeError(name)


@dataclass
class _Recording:
    """The trace for the shapes whose every `if` goes one way.

    Say that it was made with batch=1, and a shape with batch=6 comes. The tape then stops at `if batch > 1`,
    and that slot's fork takes over. A formula runs the same way up to the `if`, so the fork's tape has the
    same steps up to there, and goes on from the values that are already known.
    """

    tape: Tape
    trace: Trace
    forks: dict[int, "_Recording"] = field(default_factory=dict)


@lru_cache(maxsize=256)
def _first_recording(*everything_but_sizes: Any) -> dict[int, _Recording]:
    """A place for it, under the key _START."""
    return {}


def shared_trace(model: Model, fields: tuple[str, ...]) -> tuple[Trace, list[Any]]:
    """The trace, and its tape's values for this model's shape.

    Raises NeedsSizesError if the formula cannot be traced without its sizes.
    """
    query, problem = model.query, model.query.problem
    matmul = vars(problem.matmul)
    forks = _first_recording(
        *(type(model), model.family, fields, problem.profile, problem.kernel, problem.options),
        *(frozenset(query.pins.items()), query.requirements, query.excluded, query.has_run),
        *(value for name, value in matmul.items() if name not in SIZES),
    )
    inputs = [*(matmul[name] for name in SIZES), problem, model]
    values, slot = list(inputs), _START
    while recording := forks.get(slot):
        if (parted_at := recording.tape.replay(values)) is None:
            return recording.trace, values
        forks, slot = recording.forks, parted_at
    recording = forks[slot] = _recorded(model, fields, Tape(inputs))
    return recording.trace, recording.tape.values


def _recorded(model: Model, fields: tuple[str, ...], tape: Tape) -> _Recording:
    """Traces a model like this one, but with the tape's inputs for its sizes."""
    query = replace(model.query, problem=_AnyShape.on(tape, model.query.problem), deadline_ps=None)
    any_model = type(model)(query, model.family)
    any_model.stand_in = ShapeValue(tape, MODEL_SLOT)
    trace = Trace(any_model.formula, fields)
    tape.is_recording = False
    return _Recording(tape, trace)
