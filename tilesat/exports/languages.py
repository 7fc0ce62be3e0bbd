"""Chooses an export's language from a flag, a file's suffix, or the kernels in the table."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from tilesat.batches.requests import Request
from tilesat.costmodel.problem import AnyProblem
from tilesat.exports import exporter_for, has_exporter
from tilesat.exports.exporter import Language
from tilesat.hwprofiles.errors import InputError, unknown

LANGUAGES: tuple[Language, ...] = get_args(Language)
_OTHER_NAMES = {"py": "python", "c++": "cpp", "cc": "cpp", "cxx": "cpp", "hpp": "cpp", "bytes": "bin"}


@dataclass(frozen=True)
class KernelLanguages:
    """The languages of one kernel on one chip."""

    kernel: str
    languages: tuple[Language, ...]

    @classmethod
    def of(cls, kernel: str, problem: AnyProblem | None = None) -> "KernelLanguages":
        exporter = exporter_for(kernel)
        return cls(kernel, exporter.languages_for(problem) if problem else exporter.languages)

    def form_of(self, language: Language) -> Language | None:
        """The kernel's language that serves a request for `language`, if any. C serves for C++."""
        acceptable: list[Language] = ["cpp", "c"] if language == "cpp" else [language]
        return next((item for item in acceptable if item in self.languages), None)

    def refusal(self, language: Language) -> str:
        return f"{self.kernel} is exported as {' or '.join(self.languages)} on this chip, not as {language}"


def read_language(name: str | None, path: Path | None = None) -> Language | None:
    """The language of that name, or else the one that the file's suffix stands for, if any."""
    if name is None:
        suffix = path.suffix.lower()[1:] if path else ""
        # A header may be either; kernels that write C are also offered under C++.
        name = "cpp" if suffix == "h" else _OTHER_NAMES.get(suffix, suffix)
        return name if name in LANGUAGES else None
    language = _OTHER_NAMES.get(name.lower(), name.lower().replace("_", "-"))
    if language not in LANGUAGES:
        raise unknown("language", name, LANGUAGES)
    return language


def languages_of(requests: Sequence[Request]) -> list[KernelLanguages]:
    """The languages of each kernel in the table. Invalid rows count only if no row is valid."""
    placed = [each for each in requests if each.target and has_exporter(str(each.cells["kernel"]))]
    offers = [
        KernelLanguages.of(each.query.problem.kernel, each.query.problem) for each in placed if each.query
    ]
    return list(dict.fromkeys(offers or (KernelLanguages.of(str(each.cells["kernel"])) for each in placed)))


def checked_language(
    language: Language | None, offers: Sequence[KernelLanguages], by_suffix: bool
) -> Language:
    """The language to write: the one asked for if some kernel has it, or else the kernels' default."""
    defaults = {offer.languages[0] for offer in offers}
    # A bank's file ends in .json too.
    if language is None or (by_suffix and language == "json" and defaults == {"bank"}):
        return defaults.pop() if len(defaults) == 1 else "json"
    if offers and not any(offer.form_of(language) for offer in offers):
        raise InputError(offers[0].refusal(language))
    return language
