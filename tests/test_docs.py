"""The manual's commands run, and its links lead somewhere."""

import re
import shutil
from pathlib import Path

import pytest

from support.commands import tilesat
from support.surface import surface

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def commands(page):
    return re.findall(r"^\s*\$ tilesat (.*)$", "".join(blocks(page, "console")), flags=re.MULTILINE)


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", page.read_text(encoding="utf-8"), flags=re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=lambda page: page.name)
def test_a_pages_commands_run_in_order_beside_the_example_files(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "docs" / "examples", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    for command in commands(page):
        outcome = tilesat(command)
        assert outcome.status == 0, f"{command}\n{outcome.err}"


def test_the_readme_shows_what_its_first_command_prints(monkeypatch):
    prompt, *shown, _ = blocks(PAGES[0], "text")[0].splitlines()
    monkeypatch.chdir(ROOT / "docs" / "examples")
    assert tilesat(prompt.removeprefix("$ tilesat ")).out.splitlines()[: len(shown)] == shown


@pytest.mark.parametrize("name", ["README.md", "docs/python.md"])
def test_a_pages_python_runs(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks(ROOT / name, "python")), {})
    assert "optimal" in capsys.readouterr().out


@pytest.mark.parametrize(
    "page", [*PAGES, *sorted((ROOT / "results").rglob("*.md"))], ids=lambda page: str(page.relative_to(ROOT))
)
def test_a_pages_links_resolve(page):
    prose = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_manual_names_every_flag_and_chip():
    public = surface()
    flags = {flag for part, names in public.items() if part.startswith("command ") for flag in names}
    # table.md has the columns, and the manual uses the short forms of the others.
    flags -= {f"--{column.replace('_', '-')}" for column in public["columns"]} | {"--jobs", "--output"}
    words = set(re.findall(r"[\w-]+", " ".join(page.read_text(encoding="utf-8") for page in PAGES)))
    assert {*flags, *public["chips"]} - words == set()
