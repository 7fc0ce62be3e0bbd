"""The cost models against the shipped measurements, on shapes or sources left out of the fit."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict

from tilesat.calibration.cross_validation import CrossValidation, HoldOut
from tilesat.calibration.fit import Predictor
from tilesat.calibration.measurements import measurement_files, read_measurements
from tilesat.calibration.parameters import constant_parameters
from tilesat.calibration.scores import grouped, interval_score, score
from tilesat.calibration.timings import Prediction, Timing
from tilesat.costmodel.algebra import PS_PER_US
from tilesat.hwprofiles.errors import unknown
from tilesat.hwprofiles.names import card_name
from tilesat.tables.queries import Row, problem_cells
from tilesat.tables.table import Table

PUBLISHED_SCORES = ("mean_error", "worst_error", "pairs_in_order")
DECIMALS = 4


def shipped_predictor(target: str) -> Predictor:
    timings = read_measurements(measurement_files()[target])
    return Predictor(timings, constant_parameters(timings))


def held_out(targets: Iterable[str] = (), hold_out: str = HoldOut.SHAPE) -> list[Prediction]:
    """A prediction for every measurement of these targets, or all, by a fit without its shape or source."""
    files = measurement_files()
    chosen = list(dict.fromkeys(targets)) or list(files)
    for name in chosen:
        if name not in files:
            raise unknown("target", name, files)
    if hold_out not in list(HoldOut):
        raise unknown("hold_out", str(hold_out), [each.value for each in HoldOut])
    validations = (CrossValidation(read_measurements(files[name]), HoldOut(hold_out)) for name in chosen)
    return [each for validation in validations for each in validation.predictions()]


def summary_table(predictions: Sequence[Prediction]) -> Table:
    """One row for each target and chip, and one for each series of several, such as `blackhole-*` or `*`."""
    rows = [
        _rounded({"target": target, "chip": chip} | scores_of(some) | _published_scores(some))
        for target, chip, some in _by_chip(predictions)
    ]
    return _table(rows)


def families_table(predictions: Sequence[Prediction]) -> Table:
    """The summary's rows, for each plan family separately."""
    rows = []
    by_family = grouped(predictions, lambda timing: (timing.case.target.name, timing.case.family.name))
    for (target, family), of_family in sorted(by_family.items()):
        for _, chip, some in _by_chip(of_family):
            rows.append(_rounded({"target": target, "family": family, "chip": chip} | scores_of(some)))
    return _table(rows)


def datasets_table(predictions: Sequence[Prediction]) -> Table:
    """One row for each dataset, after one for its whole source (`*`) if that has several."""
    rows = []
    by_source = grouped(predictions, lambda timing: (timing.case.target.name, timing.source))
    for (target, source), of_source in sorted(by_source.items()):
        parts = dict(sorted(grouped(of_source, lambda timing: timing.dataset).items()))
        for dataset, some in ({"*": of_source} | parts if len(parts) > 1 else parts).items():
            rows.append(_rounded({"target": target, "source": source, "dataset": dataset} | scores_of(some)))
    return _table(rows)


def scores_of(predictions: Sequence[Prediction]) -> Row:
    scores = asdict(score(predictions)) | asdict(interval_score(predictions))
    return scores | {"hold_out": predictions[0].hold_out}


def predictions_table(predictions: Sequence[Prediction]) -> Table:
    """Each measurement in the one table format, with its prediction."""
    shown = [each for each in predictions if each.timing.reference != each.timing.case]
    return _table(list(map(_prediction_row, shown)))


def _table(rows: Sequence[Row]) -> Table:
    return Table(tuple({name: None for row in rows for name in row}), rows)


def chip_name(timing: Timing) -> str:
    return card_name(timing.case.problem.profile.name.partition("@")[0])


def _by_chip(predictions: Sequence[Prediction]) -> Iterator[tuple[str, str, list[Prediction]]]:
    for target, of_target in sorted(grouped(predictions, lambda timing: timing.case.target.name).items()):
        series = grouped(of_target, lambda timing: chip_name(timing).partition("-")[0])
        for prefix, of_series in sorted(series.items()):
            chips = grouped(of_series, chip_name)
            for chip in sorted(chips):
                yield target, chip, chips[chip]
            if len(chips) > 1:
                yield target, f"{prefix}-*", of_series
        if len(series) > 1:
            yield target, "*", of_target


def _published(timing: Timing) -> Prediction | None:
    """What the vendor's formula predicts for an absolute time."""
    time_ps = timing.case.target.published_time_ps(*timing.case)
    if time_ps is None or timing.reference:
        return None
    return Prediction(timing, time_ps / PS_PER_US + timing.host_us)


def _published_scores(predictions: Sequence[Prediction]) -> Row:
    scores = asdict(score([vendors for each in predictions if (vendors := _published(each.timing))]))
    return {f"published_{name}": scores[name] for name in PUBLISHED_SCORES}


def _prediction_row(prediction: Prediction) -> Row:
    timing = prediction.timing
    is_time = timing.reference is None
    vendors = _published(timing)
    low_us, high_us = prediction.interval_us or (None, None)
    figures: Row = {
        "measured_us": timing.measured if is_time else None,
        "host_us": timing.host_us or None,
        "held_out_us": prediction.predicted - timing.host_us if is_time else None,
        "held_out_low_us": low_us,
        "held_out_high_us": high_us,
        "published_us": vendors.predicted - timing.host_us if vendors else None,
        "measured_speedup": None if is_time else 1 / timing.measured,
        "held_out_speedup": None if is_time else 1 / prediction.predicted,
        "error": prediction.error,
    }
    return {
        "name": timing.name,
        "target": timing.case.target.name,
        "family": timing.case.family.name,
        "group": timing.group,
        "hold_out": prediction.hold_out,
        **_rounded(figures),
        **timing.credit,
        **problem_cells(timing.case.problem),
        **timing.case.target.plan_cells(timing.case.plan),
    }


def _rounded(cells: Row) -> Row:
    return {name: round(cell, DECIMALS) if isinstance(cell, float) else cell for name, cell in cells.items()}
