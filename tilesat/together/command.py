"""What `joint` does with a request."""

from tilesat.running.reading import Workload
from tilesat.running.runner import Runner
from tilesat.running.settings import Settings
from tilesat.running.tables import batch_sheet
from tilesat.together.answers import Outcome
from tilesat.together.choosing import choose_together
from tilesat.together.dispatching import dispatch_table
from tilesat.together.request import Request


def joint_outcome(workload: Workload, settings: Settings, request: Request, runner: Runner) -> Outcome:
    sheet = batch_sheet(workload, settings, runner.listener)
    if request.dispatch:
        return dispatch_table(sheet, request.dispatch, runner)
    return choose_together(sheet, request, runner)
