"""Many rows as knowledge banks: a file for each chip, with one entry for each key."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from tilesat.batches.solving import baseline_of
from tilesat.costmodel.ascend.kernels import MATMUL_V3, is_950
from tilesat.costmodel.evidence import evidence_of
from tilesat.costmodel.query import Query, Result
from tilesat.exports.bank_entry import bank_entry, bank_path, exact_k
from tilesat.exports.bank_file import BankFile
from tilesat.exports.exporter import RefusedError
from tilesat.tables.cells import FASTER, counted, error_remark, speedup_verdict

_MOST_ROWS_NAMED = 8
_ROUTING_NOTE = (
    "An entry is ignored where CANN sends its shape to MatMulV2, and nothing says so. To tell, profile one "
    "call (msprof, or torch_npu.profiler): the operator's type must be MatMulV3."
)


@dataclass(frozen=True)
class BankRow:
    """A row whose plan can be written as a bank entry."""

    # The row's number in the table, from 1.
    number: int
    result: Result
    # How often the matmul runs. It is 0 for a runner-up, because another row counts that matmul.
    count: float
    rank: int = 1

    @property
    def baseline_ps(self) -> int | None:
        baseline = baseline_of(self.result.query.problem)
        return baseline.time_ps if baseline else None


class Banks:
    """The bank files for a set of rows.

    An entry's key rounds the sizes and merges some types, so several rows may have to share one entry.
    """

    def __init__(self, rows: Sequence[BankRow], *, many_files: bool, unaligned_k: bool = False) -> None:
        # The reason for each row that was left out, by its number.
        self.refusals: dict[int, str] = {}
        # Each file, by its path under TUNE_BANK_PATH.
        self.files: dict[str, BankFile] = {}
        self._takes_unaligned_k = unaligned_k
        # The numbers of the rows whose shared entry holds another row's plan.
        self._overruled: list[int] = []
        self._unaligned: list[int] = []
        # For each entry, the row that supplied its plan, with the total count of the rows that share it.
        self._chosen: list[BankRow] = []
        self._many_files = many_files
        # An id is a hash, so two keys may collide. The rows' order must not decide which key gets the id.
        by_key, owners = self._rows_by_key(rows), dict[Any, Any]()
        ids = {key: (key[0], bank_entry(sharing[0].result)["id"]) for key, sharing in by_key.items()}
        for key in sorted(by_key, key=str):
            owners.setdefault(ids[key], key)
        for key, sharing in by_key.items():
            if owners[ids[key]] == key:
                self._add(sharing)
            else:
                reason = "a row of another shape has the same id; export this one to a bank of its own"
                self.refusals |= dict.fromkeys((row.number for row in sharing), reason)

    def withdraw(self, result: Result) -> None:
        """Removes any earlier entry for this matmul, because its default beat every plan."""
        if self._has_file_for(result):
            self._file_of(result).withdrawn.add(bank_entry(result)["id"])

    def withdraw_failed(self, query: Query) -> None:
        """Removes any earlier entry with this plan, which failed on a device. Other plans may stay."""
        problem, plan = query.problem, query.stated_plan
        if (
            plan is None
            or problem.kernel != MATMUL_V3
            or is_950(problem)
            or query.target.breaches(problem, plan)
        ):
            return
        with suppress(RefusedError):
            result = Result.of(query, plan)
            entry = bank_entry(result)
            if self._has_file_for(result):
                self._file_of(result).failed.append(entry)

    def notes(self, *, is_timed: bool = False) -> Iterator[str]:
        for path, file in self.files.items():
            if file.entries:
                size = "this entry" if len(file.entries) == 1 else f"these {len(file.entries)} entries"
                yield f"CANN reads {size} from DIR/{path}, in a new process with TUNE_BANK_PATH=DIR."
        if self._overruled:
            yield (
                "Rows that round to one key share one entry, which has the plan that is fastest over them "
                f"all. It is not the plan of {_rows_text(self._overruled)}."
            )
        if self._unaligned:
            yield (
                f"The key rounds k up, but the entry holds the exact k of {_rows_text(self._unaligned)}: "
                "do not use this bank for another unaligned k that rounds to the same."
            )
        if self._chosen:
            yield from () if is_timed else _gain_notes(self._chosen)
            yield _ROUTING_NOTE

    def _has_file_for(self, result: Result) -> bool:
        return self._many_files or not self.files or str(bank_path(result.query.problem)) in self.files

    def _file_of(self, result: Result) -> BankFile:
        path = bank_path(result.query.problem)
        return self.files.setdefault(str(path), BankFile(path, result.query.problem.chip.cores))

    def _rows_by_key(self, rows: Sequence[BankRow]) -> Mapping[Any, list[BankRow]]:
        by_key: dict[Any, list[BankRow]] = {}
        paths = [str(bank_path(row.result.query.problem)) for row in rows]
        # If only one file is written, it is for the chip that has the most rows.
        _, only_path = max(((count, path) for path, count in Counter(paths).items()), default=(0, ""))
        for row, path in zip(rows, paths, strict=True):
            entry = bank_entry(row.result)
            if exact_k(entry) and not self._takes_unaligned_k:
                self.refusals[row.number] = (
                    f"its entry would hold k={exact_k(entry)}, and CANN would also give it to every other "
                    f"unaligned k that rounds up to {entry['info_dict']['k']}, which would compute wrongly. "
                    "If your program has no such call, export with --unaligned-k"
                )
            elif self._many_files or path == only_path:
                by_key.setdefault((path, *entry["info_dict"].values()), []).append(row)
            else:
                chip = rows[paths.index(only_path)].result.query.problem.profile.name
                self.refusals[row.number] = (
                    f"a bank is for one chip, and this one is for {chip}; "
                    "export to a folder (-o DIR/) for a file for each"
                )
        return by_key

    def _add(self, sharing: Sequence[BankRow]) -> None:
        chosen, numbers = _fastest_for_all(sharing), [row.number for row in sharing]
        if chosen is None:
            reason = (
                f"{_rows_text(numbers)} round to one key of the bank, but differ in k or in what is legal, "
                "so no entry suits them all"
            )
            self.refusals |= dict.fromkeys(numbers, reason)
            return
        entry = bank_entry(chosen.result)
        self._file_of(chosen.result).entries[entry["id"]] = entry
        self._chosen.append(replace(chosen, count=sum(row.count for row in sharing)))
        self._overruled += [row.number for row in sharing if row.result.plan != chosen.result.plan]
        if exact_k(entry):
            self._unaligned.append(chosen.number)


def _gain_notes(rows: Sequence[BankRow]) -> Iterator[str]:
    compared = [(row, row.baseline_ps) for row in rows if row.baseline_ps]
    if not compared:
        return
    errors = [evidence_of(row.result).model_error for row, _ in compared]
    faster = sum(
        speedup_verdict(baseline_ps / row.result.time_ps, error) == FASTER
        for (row, baseline_ps), error in zip(compared, errors, strict=True)
    )
    total_ps = sum(row.count * row.result.time_ps for row, _ in compared)
    speedup = sum(row.count * baseline_ps for row, baseline_ps in compared) / total_ps
    yield (
        f"Predicted, over a tiler that fills the cores: {speedup:.2f}x{error_remark(speedup, errors[0])}. "
        f"Entries that gain more than the model's error: {faster} of {len(compared)}. "
        "Time the bank before you ship it."
    )


def _fastest_for_all(sharing: Sequence[BankRow]) -> BankRow | None:
    """The row whose plan has the least total time over all the rows that share a key.

    Returns None if no row's entry is right for them all. In a tie, the better rank wins.
    """
    if len(sharing) == 1:
        return sharing[0]
    counts: dict[Any, float] = {}
    for row in sharing:
        counts[row.result.query.problem] = row.count + counts.get(row.result.query.problem, 0)
    first_with_plan: dict[Any, BankRow] = {}
    for row in sorted(sharing, key=lambda row: (row.rank, str(row.result.plan))):
        first_with_plan.setdefault(row.result.plan, row)
    totals = [(_total_ps(row.result, counts), row) for row in first_with_plan.values()]
    total_ps, fastest = min(totals, key=lambda pair: pair[0])
    return fastest if math.isfinite(total_ps) else None


def _total_ps(own: Result, counts: Mapping[Any, float]) -> float:
    """The time of all the problems under one row's entry; infinite if it is wrong for any of them."""
    total_ps, entry = 0.0, bank_entry(own)
    for problem, count in counts.items():
        if own.query.target.breaches(problem, own.plan):
            return math.inf
        result = Result.of(Query(problem), own.plan)
        if bank_entry(result) != entry:
            return math.inf
        total_ps += count * result.time_ps
    return total_ps


def _rows_text(numbers: Sequence[int]) -> str:
    named = ", ".join(map(str, sorted(numbers)[:_MOST_ROWS_NAMED]))
    rest = len(numbers) - _MOST_ROWS_NAMED
    return f"row{'s' * (len(numbers) > 1)} {named}" + (f" and {counted(rest, 'other')}" if rest > 0 else "")
