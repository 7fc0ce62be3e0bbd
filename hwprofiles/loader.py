"""Reads `NAME` or `FILE.toml`, with `@key=value` overrides, into a profile."""

import re
import tomllib
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from tilesat.hwprofiles.chip import Constant
from tilesat.hwprofiles.error_model import ERROR_MODELS_KEY, ErrorModel
from tilesat.hwprofiles.errors import InputError, unknown
from tilesat.hwprofiles.migrations import (
    RETIRED_CONSTANTS,
    from_format_1,
    with_architecture,
    without_retired_constants,
)
from tilesat.hwprofiles.names import (
    CANN_SOURCE,
    DATA_FOLDER,
    CannChip,
    cann_chips,
    known_name,
)
from tilesat.hwprofiles.profile import Profile, build_profile, first_fault, unqualified

FORMAT_VERSION = 2
FITTED_FOLDER = DATA_FOLDER / "fitted"
ERROR_MODELS_FOLDER = FITTED_FOLDER / "intervals"
MEASUREMENTS_FOLDER = Path(__file__).parent / "measurements"
_TTNN_DESIGNS = ("blackhole-p150a", "wormhole-n150")
# Chips share most of their files. The key is the text, so an edited file is parsed again.
_parsed = lru_cache(maxsize=64)(tomllib.loads)


@dataclass
class _Draft:
    """A profile while it is being read. Each file overrides the files that it extends."""

    with_fitted: bool
    shipped_name: str = ""
    design: str = ""
    description: str = ""
    kernels: tuple[str, ...] = ()
    constants: dict[str, Constant] = field(default_factory=dict)
    error_models: dict[str, ErrorModel] = field(default_factory=dict)
    files: list[Path] = field(default_factory=list)
    # The constants that a user's file states.
    own_keys: set[str] = field(default_factory=set)
    # The retired constants among them that `calibrate` could move.
    retired_values: dict[str, Any] = field(default_factory=dict)


def load_profile(spec: str, *, with_fitted: bool = True) -> Profile:
    """Load a profile. Without `with_fitted`, fitted constants keep their priors."""
    spec = spec.strip()
    if re.search(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]", spec):
        raise InputError(f"{spec!r}: a chip's name or path cannot hold a control character")
    base, overrides = _split_overrides(spec)
    draft = _Draft(with_fitted)
    _apply_named(draft, base, Path(), ())
    if not draft.kernels:
        raise InputError(f"{base}: a profile needs `extends` or `kernels`")
    if "ttnn" in draft.kernels and not draft.shipped_name:
        _supply_ttnn_constants(draft)
    profile = replace(
        with_architecture(build_profile(spec, draft.description, draft.kernels, draft.constants)),
        shipped_name=draft.shipped_name,
        design=draft.design,
        error_models=draft.error_models,
    )
    if profile.error_models:
        profile = _with_error_models_kept(profile, draft)
    return profile.with_values(overrides) if overrides else profile


def _with_error_models_kept(profile: Profile, draft: _Draft) -> Profile:
    """Keeps a calibrated profile's error models valid when a later release adds constants.

    `calibrate` states every constant that it knows, so any other is new, and is left out of the comparison.
    """
    as_calibrated, current = (
        profile.timing_digest_without(draft.constants.keys() - draft.own_keys, draft.retired_values),
        {"timing_digest": profile.timing_digest},
    )
    models = {
        target: model.model_copy(update=current) if model.timing_digest == as_calibrated else model
        for target, model in profile.error_models.items()
    }
    return replace(profile, error_models=models)


@cache
def shipped_error_model(target: str) -> ErrorModel:
    path = ERROR_MODELS_FOLDER / f"{target}.toml"
    if not path.exists():
        return ErrorModel(source="no published timings", shapes=0, timed_shapes={})
    return ErrorModel.model_validate(_read(path))


def profile_files(spec: str) -> list[Path]:
    """The profile's own file, and those that it extends."""
    draft = _Draft(with_fitted=False)
    _apply_named(draft, _split_overrides(spec.strip())[0], Path(), ())
    return draft.files


def _split_overrides(spec: str) -> tuple[str, dict[str, str]]:
    # A path may hold an @ of its own, so overrides start after the suffix.
    match = re.fullmatch(r"(.*?\.toml|[^@]*)(?:@(.*))?", spec, flags=re.DOTALL | re.IGNORECASE)
    assert match is not None
    base, rest = match.groups()
    overrides: dict[str, str] = {}
    for item in [] if rest is None else rest.split("@"):
        key, _, value = (part.strip() for part in item.partition("="))
        if not key or not value:
            raise InputError(f"{spec!r}: write an override as @key=value, not {'@' + item!r}")
        overrides[key] = value
    return base.strip(), without_retired_constants(overrides)


def _with_kernels_flat(table: dict[str, Any], kernels: tuple[str, ...]) -> dict[str, Any]:
    """TOML reads `KERNEL.key = value` as a table for the kernel."""
    flat: dict[str, Any] = {}
    for key, entry in table.items():
        is_kernel = key in kernels and isinstance(entry, dict)
        flat |= {f"{key}.{name}": each for name, each in entry.items()} if is_kernel else {key: entry}
    return flat


def _apply_named(draft: _Draft, name: str, folder: Path, extended_by: tuple[Path, ...]) -> None:
    if name.lower().endswith(".toml"):
        _apply_file(draft, folder / name, extended_by)
        return
    name = known_name(name)
    part = cann_chips().get(name)
    _apply_file(draft, DATA_FOLDER / f"{part.profile if part else name}.toml", extended_by)
    if part:
        _apply_part(draft, part)


def _supply_ttnn_constants(draft: _Draft) -> None:
    """Fills the missing `ttnn_*` constants of a file that extends no shipped chip, from the most similar one.

    A stored file cannot state the constants that a later release adds.
    """

    def agreement(shipped: Profile) -> int:
        shared = draft.constants.keys() & shipped.constants.keys()
        return sum(draft.constants[key].value == shipped.constants[key].value for key in shared)

    nearest = max(
        (load_profile(name, with_fitted=draft.with_fitted) for name in _TTNN_DESIGNS), key=agreement
    )
    source = f"{nearest.name}, the shipped chip most like this one"
    for key, constant in nearest.constants.items():
        if key.startswith("ttnn_"):
            draft.constants.setdefault(
                key, constant.model_copy(update={"basis": "inferred", "source": source})
            )


def _apply_part(draft: _Draft, part: CannChip) -> None:
    """Turn the shipped profile into that of a sibling part."""
    shipped = cann_chips()[draft.constants["soc_version"].value]
    if part == shipped:
        return

    def restate(key: str, **attributes: Any) -> None:
        draft.constants[key] = draft.constants[key].model_copy(update=attributes)

    for key in ("soc_version", "cores", "clock_mhz", "l2_mib"):
        restate(key, value=getattr(part, key), basis="documented", source=CANN_SOURCE)
    # CANN's table has no memory sizes, so a sibling is given at least what its design usually has.
    usual = _read(DATA_FOLDER / "parts" / f"{draft.design}.toml")["hbm_gib"]
    if usual["value"] > draft.constants["hbm_gib"].value:
        restate("hbm_gib", **usual)
    if part.ddr_rate != shipped.ddr_rate:
        rate_gb_s = round(draft.constants["hbm_gb_s"].value * part.ddr_rate / shipped.ddr_rate)
        source = f"{part.profile}, scaled by ddr_rate in {CANN_SOURCE}"
        restate("hbm_gb_s", value=rate_gb_s, basis="inferred", source=source)
    draft.shipped_name = part.soc_version
    draft.description = f"Huawei {part.soc_version} with {part.cores} cube cores, from {part.profile}"


def _read(path: Path) -> dict[str, Any]:
    try:
        return dict(_parsed(path.read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise InputError(f"cannot read the profile {str(path)!r}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{str(path)!r} is not a TOML profile: {error}") from None


def _apply_file(draft: _Draft, path: Path, extended_by: tuple[Path, ...]) -> None:
    """Applies the files that this file extends, and then the file itself."""
    table = _read(path)
    draft.files.append(path)
    if path.resolve() in extended_by:
        raise InputError(f"{path} extends itself")
    version = table.pop("format_version", FORMAT_VERSION)
    if version == 1:
        table = from_format_1(table, _names(table.get("extends", []), "extends", path))
    elif version != FORMAT_VERSION:
        raise InputError(f"{path} has format_version {version!r}; this tilesat reads 1 to {FORMAT_VERSION}")
    for parent in _names(table.pop("extends", []), "extends", path):
        _apply_named(draft, parent, path.parent, (*extended_by, path.resolve()))
    draft.description = str(table.pop("description", draft.description))
    draft.kernels = _names(table.pop("kernels", []), "kernels", path) or draft.kernels
    for key in RETIRED_CONSTANTS:
        if isinstance(entry := table.get(key), dict) and isinstance(entry.get("value"), float):
            draft.retired_values[key] = entry["value"]
    if (stored_models := table.pop(ERROR_MODELS_KEY, {})) != {}:
        draft.error_models |= _error_models(stored_models, path)
    _apply_constants(draft, without_retired_constants(_with_kernels_flat(table, draft.kernels)), path)
    if path.parent == DATA_FOLDER:
        draft.shipped_name = path.stem
    elif path.parent == DATA_FOLDER / "parts":
        draft.design = path.stem
    fitted_path = FITTED_FOLDER / path.name
    if draft.with_fitted and path.is_relative_to(DATA_FOLDER) and fitted_path.exists():
        _apply_constants(draft, _read(fitted_path), fitted_path)


def _names(value: Any, key: str, path: Path) -> tuple[str, ...]:
    names = value if isinstance(value, list) else [value]
    if not all(isinstance(name, str) for name in names):
        raise InputError(f"{path}: `{key}` takes a name or a list of names")
    return tuple(names)


def _error_models(tables: Any, path: Path) -> dict[str, ErrorModel]:
    try:
        return TypeAdapter(dict[str, ErrorModel]).validate_python(tables)
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, (ERROR_MODELS_KEY, *fault["loc"]))).removesuffix(".[key]")
        raise InputError(
            f"{path}: {place} is not as `tilesat calibrate` writes it ({fault['msg'].lower()}); "
            f"constants go above the [{ERROR_MODELS_KEY}] tables, which may also be deleted"
        ) from None


def _apply_constants(draft: _Draft, table: dict[str, Any], path: Path) -> None:
    for key, entry in table.items():
        stated = entry if isinstance(entry, dict) else {"value": entry}
        for attribute in stated:
            if attribute not in Constant.model_fields:
                raise unknown(f"attribute of {key!r} in {path}:", attribute, Constant.model_fields)
        earlier = draft.constants.get(key) or draft.constants.get(unqualified(key))
        inherited = {"unit": earlier.unit, "spread": earlier.spread} if earlier else {"unit": ""}
        try:
            constant = Constant.model_validate(
                {"basis": "user", "source": path.name, "origin": path.stem, **inherited, **stated}
            )
        except ValidationError as error:
            raise InputError(f"{path}: {key!r}: {first_fault(error)}") from None
        if earlier and not path.is_relative_to(DATA_FOLDER):
            _check_replacement(f"{path}: {key}", earlier, constant)
        if not path.is_relative_to(DATA_FOLDER):
            draft.own_keys.add(key)
        draft.constants[key] = constant


def _check_replacement(label: str, earlier: Constant, constant: Constant) -> None:
    # Only a unit's first word counts; the rest describes it.
    if earlier.unit and constant.unit.split()[:1] != earlier.unit.split()[:1]:
        raise InputError(f"{label} is in {earlier.unit}, not {constant.unit!r}; units are not converted")
    if isinstance(constant.value, bool) and not isinstance(earlier.value, bool):
        raise InputError(f"{label}={constant.value}: a value such as {earlier.value!r} is needed")
