"""The docs keep up with the code."""

import ast
import re
from pathlib import Path

import pytest
import typer.main

from outsample.cli import app

ROOT = Path(__file__).parents[1]
PAGES = {page: page.read_text(encoding="utf-8") for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
COMMANDS = typer.main.get_command(app).commands


def finding_codes():
    trees = (ast.parse(file.read_text(encoding="utf-8")) for file in ROOT.glob("src/**/*.py"))
    calls = (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Call))
    codes = (call.args[0] for call in calls if getattr(call.func, "attr", "") == "find" and len(call.args) >= 3)
    constants = (node.value for code in codes for node in ast.walk(code) if isinstance(node, ast.Constant))
    return {value for value in constants if isinstance(value, str)}


def flags(command):
    return {flag for parameter in command.params for flag in parameter.opts if flag.startswith("--")}


def test_every_finding_code_is_listed_beside_a_page_that_describes_it():
    listed = set()
    for page, codes in re.findall(r"^\| \[.*\]\((.*)\) \| (.*) \|$", PAGES[ROOT / "docs/findings.md"], re.MULTILINE):
        for code in codes.split(", "):
            assert code in PAGES[ROOT / "docs" / page]
            listed.add(code.strip("`"))
    assert len(finding_codes()) > 50
    assert finding_codes() <= listed


@pytest.mark.parametrize("verb", COMMANDS)
def test_every_option_is_in_the_docs(verb):
    written = set(re.findall(r"--[a-z-]+", " ".join(PAGES.values())))
    assert flags(COMMANDS[verb]) <= written


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_commands_on_a_page_take_their_options_and_its_links_lead_somewhere(page):
    for verb, rest in re.findall(r"^(?:    )?outsample ([a-z]+) ([^#\n]*--[^#\n]*)", PAGES[page], re.MULTILINE):
        assert set(re.findall(r"--[a-z-]+", rest)) <= flags(COMMANDS[verb])
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page]):
        target = (page.parent / file).resolve() if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", PAGES[target], re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
