"""What `joint` does with a request."""

from tilesat.batches.reading import Workload
from tilesat.batches.runner import Runner
from tilesat.batches.settings import Settings
from tilesat.batches.tables import batch_sheet
from tilesat.joint_plans.answers import Outcome
from tilesat.joint_plans.choosing import choose_together
from tilesat.joint_plans.dispatching import dispatch_table
from tilesat.joint_plans.request import Request


def joint_outcome(workload: Workload, settings: Settings, request: Request, runner: Runner) -> Outcome:
    sheet = batch_sheet(workload, settings, runner.listener)
    if request.dispatch:
        return dispatch_table(sheet, request.dispatch, runner)
    return choose_together(sheet, request, runner)
