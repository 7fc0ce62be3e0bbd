"""Fits the shipped constants to the shipped measurements: `python -m tilesat.calibration.shipped`."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import click

from tilesat.calibration.findings import Finding, findings, tidy
from tilesat.calibration.fit import fit
from tilesat.calibration.knobs import constant_knobs
from tilesat.calibration.measurements import measurement_files, read_measurements
from tilesat.calibration.profile_text import toml_line
from tilesat.calibration.validation import held_out, summary_table
from tilesat.calibration.views import validation_view
from tilesat.files import write_text
from tilesat.hwprofiles.loader import FITTED_FOLDER
from tilesat.tables.output import Output

HEADER = (
    "# Written by `make fit` from hwprofiles/measurements. The priors are in the data file of this name.\n"
)
# A constant that the rows neither move nor narrow by this fraction keeps its prior, basis included.
NOTICEABLE = 0.01


@dataclass(frozen=True)
class FittedConstant:
    origin: str
    key: str
    prior: float
    finding: Finding
    source: str

    @property
    def value(self) -> float:
        return tidy(self.prior * self.finding.factor)

    @property
    def is_informed(self) -> bool:
        narrowing = 1 - self.finding.uncertainty / self.finding.knob.spread
        return max(narrowing, abs(self.finding.setting)) > NOTICEABLE


def fit_target(path: Path) -> list[FittedConstant]:
    """Every tunable constant of one target, fitted from its prior to a file of measurements."""
    timings = read_measurements(path)
    knobs = constant_knobs(timings)
    priors = {
        (constant.origin, key): constant.value
        for profile in {timing.case.problem.profile for timing in timings}
        for key, constant in profile.constants.items()
    }
    return [
        FittedConstant(origin, key, priors[origin, key], finding, f"measurements/{path.name}")
        for finding in findings(knobs, fit(timings, knobs))
        for origin, key in finding.knob.powers
    ]


def file_texts(constants: list[FittedConstant]) -> Mapping[str, str]:
    """The text of each fitted file, by the name of the data file that it is laid over."""
    texts = dict.fromkeys((constant.origin for constant in constants), HEADER)
    for constant in constants:
        if constant.is_informed:
            entry = {"value": constant.value, "basis": "fitted", "source": constant.source}
            texts[constant.origin] += toml_line(constant.key, entry)
    return texts


@click.command(help="Fit the constants of these targets (default: all) and write hwprofiles/data/fitted.")
@click.argument("targets", nargs=-1, type=click.Choice(list(measurement_files())))
@click.option("--dry-run", is_flag=True, help="Write no fitted file; print the cross-validated figures.")
def main(targets: tuple[str, ...], dry_run: bool) -> None:
    files = measurement_files()
    constants = [constant for name in targets or files for constant in fit_target(files[name])]
    for each in constants:
        moved = each.finding.setting / each.finding.knob.spread
        click.echo(
            f"{each.origin:20} {each.key:36} {each.prior:>9.4g} -> {each.value:<9.4g}"
            f" +-{each.finding.uncertainty:<4.0%} moved {moved:+.1f} spreads"
        )
    if dry_run:
        Output.checked(None).write(summary_table(held_out(targets)), validation_view)
        return
    for origin, text in file_texts(constants).items():
        write_text(FITTED_FOLDER / f"{origin}.toml", [text])


if __name__ == "__main__":
    main()
