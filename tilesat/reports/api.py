"""`tilesat.report`."""

from tilesat.api import PathLike, TableLike, Tokens, workload_of
from tilesat.batches.runner import Runner
from tilesat.batches.settings import Chips, Kernels, PinsLike, Settings
from tilesat.files import write_text
from tilesat.reports.html import checked_page_path, page_text, title_of
from tilesat.reports.rows import report_rows


def report(
    table: TableLike,
    output: PathLike | None = None,
    *,
    title: str | None = None,
    all_pictures: bool = False,
    hw: Chips = None,
    kernel: Kernels = None,
    tokens: Tokens = None,
    tp: int = 1,
    fuse: bool = False,
    head_rows: int | None = None,
    pins: PinsLike = None,
    jobs: int = 1,
    cache: PathLike | None = None,
    scheduler: str | None = None,
    **columns: object,
) -> str:
    """The table as an HTML page, which is also written to `output` if that is given."""
    path = None if output is None else checked_page_path(output)
    settings, runner = Settings.read(hw, kernel, pins, columns), Runner(jobs, cache, scheduler)
    workload = workload_of([table], settings, runner.listener, tokens, tp, fuse, head_rows)
    rows = report_rows(workload, settings, runner)
    text = page_text(rows, title or title_of([table]), runner.listener, all_pictures=all_pictures)
    if path is not None:
        write_text(path, [text])
    return text
