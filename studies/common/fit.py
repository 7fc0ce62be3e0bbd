"""Fits the shipped constants and error models to the shipped measurements: `make fit`."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import click
import tomli_w

from tilesat.calibration.cross_validation import CrossValidation, HoldOut
from tilesat.calibration.fit import Predictor
from tilesat.calibration.measurements import measurement_files
from tilesat.calibration.parameters import significant
from tilesat.calibration.regression import Estimate
from tilesat.calibration.timings import Prediction
from tilesat.calibration.validation import (
    chip_name,
    datasets_table,
    predictions_table,
    scores_of,
    shipped_predictor,
)
from tilesat.calibration.views import SCORE_HEADERS, score_section
from tilesat.files import write_text
from tilesat.hwprofiles.error_model import ErrorModel
from tilesat.hwprofiles.loader import ERROR_MODELS_FOLDER, FITTED_FOLDER
from tilesat.tables.sections import Section, as_text

HEADER = (
    "# Written by `make fit` from hwprofiles/measurements. The priors are in the data file of this name.\n"
)
ERROR_MODEL_HEADER = (
    "# Written by `make fit`, for evidence and intervals. error_model.py explains the keys.\n"
)
# If the fit neither moves a constant nor narrows its spread by this fraction, the constant keeps its prior.
NOTICEABLE = 0.01
WORST_ROWS_SHOWN = 10


@dataclass(frozen=True)
class FittedConstant:
    # The data file that defines it.
    origin: str
    key: str
    prior: float
    # These three are on the scale of the value's logarithm.
    spread: float
    shift: float
    uncertainty: float

    @property
    def value(self) -> float:
        return significant(self.prior * math.exp(self.shift))

    @property
    def is_informed(self) -> bool:
        return max(1 - self.uncertainty / self.spread, abs(self.shift)) > NOTICEABLE


def fit_constants(predictor: Predictor, estimate: Estimate) -> list[FittedConstant]:
    """Every constant with a `spread`, as the estimate moves it from its prior."""
    priors = {
        (constant.origin, key): constant.value
        for profile in dict.fromkeys(timing.case.problem.profile for timing in predictor.timings)
        for key, constant in profile.constants.items()
    }
    return [
        FittedConstant(origin, key, priors[origin, key], parameter.spread, shift, uncertainty)
        for parameter, shift, uncertainty in zip(
            predictor.parameters, estimate.values.tolist(), estimate.uncertainties.tolist(), strict=True
        )
        for origin, key in parameter.powers
    ]


def file_texts(target: str, constants: Sequence[FittedConstant]) -> dict[str, str]:
    """The text of each fitted file, by the name of the data file that it is laid over."""
    tables: dict[str, dict[str, object]] = {constant.origin: {} for constant in constants}
    for constant in constants:
        if constant.is_informed:
            entry = {"value": constant.value, "basis": "fitted", "source": f"measurements/{target}.csv"}
            tables[constant.origin][constant.key] = entry
    return {origin: HEADER + tomli_w.dumps(table) for origin, table in tables.items()}


def write_error_model(target: str, model: ErrorModel) -> None:
    write_text(ERROR_MODELS_FOLDER / f"{target}.toml", [ERROR_MODEL_HEADER, tomli_w.dumps(model.as_table())])


def _constant_section(constants: Sequence[FittedConstant]) -> Section:
    header = ["file", "constant", "prior", "fitted", "+-", "spreads moved"]
    rows = [
        [
            c.origin,
            c.key,
            f"{c.prior:.4g}",
            f"{c.value:.4g}",
            f"{c.uncertainty:.0%}",
            f"{c.shift / c.spread:+.1f}",
        ]
        for c in constants
    ]
    return Section("Constants", header, rows, frozenset(range(2, len(header))))


def _score_sections(title: str, predictions: Sequence[Prediction]) -> Iterator[Section]:
    whole = {"source": "*", "dataset": "*", **scores_of(predictions)}
    shown = ["rows", "shapes", *SCORE_HEADERS, "interval_coverage"]
    yield score_section(title, [whole, *datasets_table(predictions).rows], ["source", "dataset"], shown)
    worst = sorted(predictions, key=lambda each: -abs(math.log1p(each.error)))[:WORST_ROWS_SHOWN]
    rows = [[each.timing.name, chip_name(each.timing), f"{each.error:+.1%}"] for each in worst]
    yield Section("The worst rows", ["id", "chip", "error"], rows, frozenset({2}))


@click.command(help="Fit the constants of these targets (default: all) and write hwprofiles/data/fitted.")
@click.argument("targets", nargs=-1, type=click.Choice(list(measurement_files())))
@click.option("--dry-run", is_flag=True, help="Write no file.")
@click.option("--quick", is_flag=True, help="One fit: keep the error model, and score on the fit's own rows.")
@click.option("--rows", type=click.Path(), help="Write each timing's prediction to this CSV file.")
def main(targets: tuple[str, ...], dry_run: bool, quick: bool, rows: str | None) -> None:
    scored: list[Prediction] = []
    for target in targets or measurement_files():
        predictor = shipped_predictor(target)
        constants = fit_constants(predictor, predictor.fit())
        if not dry_run:
            for origin, text in file_texts(target, constants).items():
                write_text(FITTED_FOLDER / f"{origin}.toml", [text])
        if quick:
            title = "On the rows of the fit itself, which flatters the model"
            predictions = predictor.predictions([constant.shift for constant in constants])
        else:
            validation = CrossValidation(predictor.timings, HoldOut.SOURCE)
            title, predictions = f"On {validation.hold_out}s left out of the fit", validation.predictions()
            if not dry_run:
                write_error_model(target, validation.error_model())
        write_text(None, as_text([_constant_section(constants), *_score_sections(title, predictions)]))
        scored += predictions
    if rows:
        predictions_table(scored).to_frame().to_csv(rows, index=False)


if __name__ == "__main__":
    main()
