"""Joins the modules of `body` and a table's jobs into one file."""

import ast
from collections.abc import Sequence
from importlib.resources import files
from textwrap import indent

from tilesat.version import __version__

_BODY = "tilesat.exports.timing.body"
_TTNN_VERSION = "tilesat.exports.ttnn_version"
_STACK_MODULES = {
    "TtnnStack": ("ttnn_stack",),
    "BankStack": ("npu_stack", "bank_stack"),
    "TritonStack": ("npu_stack", "kernel_stack"),
    "CannbotStack": ("npu_stack", "kernel_stack"),
}
_HEADING = f'''\
"""Times tilesat's plans on a device, beside each matmul's default. Written by tilesat {__version__}.

    python THIS_FILE -o timed.csv                       # run it again to resume; --help has the options
    tilesat export timed.csv --fastest -o FILE_OR_DIR   # the winners
    tilesat calibrate timed.csv -o chip.toml            # a profile that is fitted to this device

It needs only the vendor's packages. The plans are in JOBS, at the end; their time_us is a prediction.
tilesat's tests run this script without a device, and its authors have never run it on one.
"""

from __future__ import annotations
'''


def script_text(stack: str, shared: Sequence[str], jobs: Sequence[str]) -> str:
    """The script's source. `stack` names a subclass of Stack. Each job is source that may use `shared`."""
    imports: set[str] = set()
    sections = []
    modules = [f"{_BODY}.{name}" for name in ("job", "worker", *_STACK_MODULES[stack], "results", "runner")]
    for module in [_TTNN_VERSION] * (stack == "TtnnStack") + modules:
        package, _, name = module.rpartition(".")
        own_imports, section = _split(files(package).joinpath(f"{name}.py").read_text(encoding="utf-8"))
        imports |= own_imports
        sections.append(section)
    in_order = sorted(imports, key=lambda line: (line.startswith("from "), line))
    listed = indent("".join(f"{job},\n" for job in jobs), "    ")
    ending = f'JOBS = [\n{listed}]\n\nif __name__ == "__main__":\n    main(JOBS, {stack})\n'
    return "\n\n\n".join([_HEADING + "\n" + "\n".join(in_order), *sections, "\n".join(shared), ending])


def _split(source: str) -> tuple[set[str], str]:
    """A module's imports from outside `body`, and the code after them, under its docstring as a heading."""
    module = ast.parse(source)
    imports = [node for node in module.body if isinstance(node, ast.Import | ast.ImportFrom)]
    outside = {
        ast.unparse(node)
        for node in imports
        if not (getattr(node, "module", None) or "").startswith(("tilesat.", "__future__"))
    }
    code = "\n".join(source.splitlines()[imports[-1].end_lineno :]).strip("\n")
    return outside, f"# ---- {ast.get_docstring(module)}\n\n{code}"
