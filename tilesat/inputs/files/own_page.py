"""Tells a Markdown page of results, whose headings and summaries can be made again, from one with notes."""

import re
from collections.abc import Iterable

from tilesat.costmodel.registry import TARGETS
from tilesat.inputs.sheet import Header

_KERNEL = "|".join(kernel for target in TARGETS for kernel in target.kernels)
# What this release and earlier ones write around the tables. Any other line counts as the user's.
_OWN_LINES = (
    rf"### (no chip|.+, ({_KERNEL}))(, \d+ tokens?)?(, \w+( x \w+)?)?",
    r"### (Retune first|Totals \(count x time_us\)|Total against the number of variants)",
    r"Total \(predicted\): [\d.]+ us([,;] (INCOMPLETE|baseline|roofline|best plans)[^;]*)*",
    r"Total: none, since no row has an answer\.",
    r"No tiling can take more than \S+ off this predicted total: the rest is the roofline\.",
    r"Where a (timing has|row states) no block sizes, [^.]*\.",
    r"Nothing to retune: [^.]*\.",
    r"(saving_us is count x|greedy_us is for adding|Illegal plans come first,) [^.]*\.",
    r"\d+ more rows would gain; [^.]*\.",
    r"Proven optimal in the model: \d+ of \d+ plans?\.",
    r"Times are predicted by a cost model, not measured\. time_us is for one occurrence\.",
    # The remarks of `joint`.
    rf".+, ({_KERNEL}): .*",
)
_OWN_LINE = re.compile("|".join(_OWN_LINES))
_LONGEST_OWN_LINE = 1000
# Each summary table has all the columns of one of these.
_SUMMARY_COLUMNS = (
    ("hw", "total_us"),
    ("rows", "rows_without_answer"),
    ("best_us", "saving_us", "best_plan"),
    ("variant_id", "rows"),
)


def is_own_page(results: Iterable[Header], other_tables: Iterable[Header], prose: Iterable[str]) -> bool:
    return (
        all(header.has("version") for header in results)
        and all(any(all(map(each.has, names)) for names in _SUMMARY_COLUMNS) for each in other_tables)
        and all(len(line) <= _LONGEST_OWN_LINE and _OWN_LINE.fullmatch(line) for line in prose)
    )
