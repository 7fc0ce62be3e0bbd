"""One trace of a family's formula for all queries that differ only in the matmul's sizes."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, NoReturn, Protocol

from tilesat.costmodel.algebra import Value
from tilesat.costmodel.family import AnyFamily
from tilesat.costmodel.problem import Problem
from tilesat.costmodel.query import Query
from tilesat.solver.engine.shape_tape import NeedsSizesError, OnTape, ShapeValue, Tape
from tilesat.solver.engine.trace import Formula, Trace

SIZES = ("m", "k", "n", "batch")
# A tape's inputs are the sizes, and then these two.
PROBLEM_SLOT, MODEL_SLOT = len(SIZES), len(SIZES) + 1


class Model(Protocol):
    query: Query
    family: AnyFamily

    def formula(self, variables: Mapping[str, Value]) -> Formula: ...


@dataclass(frozen=True, eq=False)
class _AnyShape(Problem[Any, Any], OnTape):
    """Stands for the problem while its formula is traced. It equals no other, so no cache mixes them up."""

    __hash__ = object.__hash__
    __eq__ = object.__eq__

    def __getattr__(self, name: str) -> NoReturn:
        """A changed copy of the problem is on no tape."""
        raise NeedsSizesError(name) if name in ("tape", "slot") else AttributeError(name)


@dataclass
class _Recording:
    tape: Tape
    trace: Trace
    # By the slot of an `if` on the sizes: the recording in which it first goes the other way.
    forks: dict[int, "_Recording"] = field(default_factory=dict)


@lru_cache(maxsize=256)
def _recordings(*everything_but_sizes: Any) -> dict[int | None, _Recording]:
    """The first recording for such queries goes under None."""
    return {}


def shared_trace(model: Model, fields: tuple[str, ...]) -> tuple[Trace, list[Any]]:
    """The trace, and its tape's values for this model's shape.

    Raises NeedsSizesError if the formula cannot be traced without its sizes.
    """
    query, problem = model.query, model.query.problem
    matmul = vars(problem.matmul)
    forks: Any = _recordings(
        *(type(model), model.family, fields, problem.profile, problem.kernel, problem.options),
        *(frozenset(query.pins.items()), query.requirements, query.excluded, query.has_run),
        *(value for name, value in matmul.items() if name not in SIZES),
    )
    inputs = [*(matmul[name] for name in SIZES), problem, model]
    values, slot = list(inputs), None
    while (recording := forks.get(slot)) is not None:
        if (slot := recording.tape.replay(values)) is None:
            return recording.trace, values
        forks = recording.forks
    tape = Tape(inputs)
    forks[slot] = _Recording(tape, Trace(_formula_on(tape, model), fields))
    tape.is_recording = False
    return forks[slot].trace, tape.values


def _formula_on(tape: Tape, model: Model) -> Callable[[Mapping[str, Value]], Formula]:
    """The formula of a model like this one, but with the tape's inputs for sizes."""
    problem = model.query.problem
    # A copy, because the constructor's checks would each count as an `if`.
    matmul = copy.copy(problem.matmul)
    vars(matmul).update({name: ShapeValue(tape, slot) for slot, name in enumerate(SIZES)})
    any_shape = _AnyShape(matmul, problem.profile, problem.kernel, problem.options)
    vars(any_shape).update(tape=tape, slot=PROBLEM_SLOT)
    any_model = type(model)(replace(model.query, problem=any_shape, deadline_ps=None), model.family)  # type: ignore[call-arg]
    vars(any_model).update(stand_in=ShapeValue(tape, MODEL_SLOT))
    return any_model.formula
