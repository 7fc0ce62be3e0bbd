"""A target with two families of plan, whose times are drawn at random and so follow no pattern."""

import itertools
import random
from dataclasses import make_dataclass
from functools import cache

import numpy as np

from tilesat.costmodel.algebra import tabulate
from tilesat.costmodel.column import count_column
from tilesat.costmodel.cost import Cost, Roofline
from tilesat.costmodel.family import PlanFamily
from tilesat.costmodel.matmul import Matmul
from tilesat.costmodel.problem import Problem
from tilesat.costmodel.query import Query
from tilesat.costmodel.rule import require
from tilesat.costmodel.target import Target
from tilesat.solver.engine.model import PlanModel
from tilesat.solver.family_search import FamilySearch

VALUES = range(1, 6)


@cache
def factors(*key):
    draw = random.Random(str(key))
    return {value: draw.randint(20, 99) for value in VALUES}


class ToyFamily(PlanFamily):
    """The last field is free for each row. Only some values of m admit the family."""

    def __init__(self, name, fields, admits):
        self.name, self.kinds, self.fields, self.admits = name, (name,), fields, admits
        self.plan_type = make_dataclass(name, ["kind", *fields], frozen=True)
        self.columns = tuple(count_column(field, "") for field in fields)
        self.variant_fields = ("kind", *fields[:-1])

    def admission_rules(self, problem):
        return [require("admitted", self.admits(problem.matmul.m), "m does not suit")]

    def rules(self, problem, plan):
        return [require("room", plan.width + plan.workers <= 8, "too wide")]

    def time_ps(self, problem, plan):
        matmul, time_ps = problem.matmul, 1
        for field in self.fields:
            time_ps *= tabulate(factors(self.name, field, matmul.m, matmul.k).get, getattr(plan, field))
        return time_ps * (60 if len(self.fields) == 2 else 1)

    def cores(self, problem, plan):
        return plan.workers

    def cost(self, problem, plan):
        return Cost(self.time_ps(problem, plan), Roofline(1, 1, 1), 1.0, "toy", {}, (), {})


class ToyTarget(Target):
    name, kernels, kind_field, kind_help = "toy", ("toy",), "kind", ""
    families = (
        ToyFamily("tiled", ("height", "width", "workers"), lambda m: m % 5 != 0),
        ToyFamily("striped", ("width", "workers"), lambda m: m % 7 != 0),
    )

    def problem(self, matmul, profile, kernel, options):
        return Problem(matmul, profile, kernel, None)

    def baseline(self, problem):
        return {}


class ToyModel(PlanModel):
    """Each family has one kind, which is therefore no variable."""

    bounding_order = ("height", "workers", "width")

    def domains(self):
        return dict.fromkeys(self.family.fields, VALUES)

    def plan(self, variables):
        return self.family.plan_type(TARGET.families.index(self.family), **variables)


class ToySearch(FamilySearch):
    def model_type(self, family):
        return ToyModel


TARGET = ToyTarget()
SEARCH = ToySearch(TARGET)


def toy_query(m, seed, pins=None, requirements=()):
    return Query(TARGET.problem(Matmul(m, seed + 1, 1), None, "toy", {}), pins or {}, requirements)


def toy_times(query):
    """The least time under each variant of each family, by trying every plan."""
    times = []
    for kind, family in enumerate(TARGET.families):
        for variant in itertools.product(VALUES, repeat=len(family.fields) - 1):
            plans = [family.plan_type(kind, *variant, workers) for workers in VALUES]
            allowed = [
                plan
                for plan in plans
                if query.pins.items() <= vars(plan).items() and not query.breaches(plan)
            ]
            times.append(min((family.time_ps(query.problem, plan) for plan in allowed), default=np.inf))
    return np.array(times, dtype=float)
