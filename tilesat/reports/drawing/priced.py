"""A legal plan with its cost: all that a picture is drawn from."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tilesat.batches.answering import plan_text
from tilesat.costmodel.algebra import PS_PER_US
from tilesat.costmodel.cost import Cost
from tilesat.reports.drawing.marks import us_text
from tilesat.reports.drawing.pictures import pictures_of
from tilesat.reports.drawing.plot import save_plot
from tilesat.tables.numbers import counted
from tilesat.tables.task import Cells, Task, problem_cells, read_columns, shape_text


@dataclass(frozen=True, eq=False)
class Priced:
    task: Task
    plan: Any
    cost: Cost

    @classmethod
    def of(cls, task: Task, plan: Any) -> "Priced":
        return cls(task, plan, task.target.cost(task.problem, plan))

    @classmethod
    def of_row(cls, task: Task, row: Cells) -> "Priced":
        """From the cells of an answer."""
        return cls.of(task, task.target.stated_plan(read_columns(row, task.target.plan_columns)))

    @property
    def time_us(self) -> float:
        return self.cost.time_ps / PS_PER_US

    def plot(self, path: Path) -> None:
        problem, target, cost = self.task.problem, self.task.target, self.cost
        cells, cores = target.plan_cells(self.plan), counted(target.cores(problem, self.plan), "core")
        heading = f"{shape_text(problem_cells(problem))} on {problem.profile.name} ({problem.kernel})"
        outcome = f"{us_text(cost.time_ps)} predicted on {cores}, limited by {cost.limited_by}"
        headline = plan_text({name: cells[name] for name in target.headline_fields})
        save_plot(path, heading, f"{outcome}. {headline}", pictures_of(problem, self.plan, cost))
