"""What the judges share. They run in a tool chain's own environment, as scripts."""

import importlib.util
import json
import sys
from pathlib import Path

FOLDER = Path(sys.argv[1])


def judge_all(tasks):
    """Each trial's export is imported from a file, since both languages read a kernel's source."""
    findings = []
    for number, trial in enumerate(json.loads((FOLDER / "trials.json").read_text())):
        path = FOLDER / f"export_{number}.py"
        path.write_text(trial["code"])
        spec = importlib.util.spec_from_file_location(path.stem, path)
        module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
            findings.append(tasks[trial["task"]](module, trial))
        except Exception as error:
            findings.append({"error": repr(error)[-500:]})
    (FOLDER / "findings.json").write_text(json.dumps(findings))
