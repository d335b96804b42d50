"""What trajkit says of itself, and make demo."""

import re

import pytest

from harness import BUILD, FIXTURES, ROOT, run, trajkit
from trajd.kit.cli import make_parser


def test_the_version():
    assert trajkit("--version").stdout == f"trajkit {(ROOT / 'VERSION').read_text()}"


def commands():
    """The parser of each command, by its name."""
    (found,) = (action.choices for action in make_parser()._actions if action.choices)
    return found


def not_mentioned(names, text):
    """The names that the text lacks as whole words. --frames does not stand for --frame."""
    return sorted(set(names) - set(re.findall(r"[\w-]+", text)))


def test_a_longer_option_does_not_document_a_shorter_one():
    text = "`--frames N`, --no-map, [--json], --step=3"
    assert not_mentioned(["--frame", "--no", "--json", "--step"], text) == ["--frame", "--no"]


@pytest.mark.parametrize("command", commands())
def test_every_option_is_documented(command):
    spellings = {each for action in commands()[command]._actions for each in action.option_strings}
    options = {each for each in spellings if each.startswith("--")} - {"--help", "--output"}
    own_pages = {"eval": ["docs/scoring.md"], "train": ["docs/training.md"]}.get(command, [])
    for pages in (["docs/trajkit.md", *own_pages], ["man/trajkit.1"]):
        text = "".join((ROOT / page).read_text() for page in pages).replace("\\-", "-")
        assert not_mentioned([command, *options], re.sub(r"\\f[BIPR]", "", text)) == [], pages


@pytest.mark.slow
def test_the_demo():
    for old in BUILD.glob("demo/*"):
        old.unlink()
    build, common = (each.relative_to(ROOT) if each.is_relative_to(ROOT) else each for each in (BUILD, FIXTURES.parent))
    said = run("make", f"BUILD={build}", f"COMMON={common}", "demo", cwd=ROOT).stdout
    assert "110 ok" in said and "not for driving" in said and said.endswith("demo/junction.png\n")
    assert (BUILD / "demo/junction.png").read_bytes().startswith(b"\x89PNG")
