"""The manual's examples run, its commands hold only real keys, and its references leave nothing out."""

import doctest
import inspect
import re
import runpy
from pathlib import Path

import pytest

import beliefnets
from beliefnets import lightning, plugins
from beliefnets.inference.trained import TrainedModel
from beliefnets.settings.registry import Option
from beliefnets.version import __version__
from tests.pages import BLOCK, commands, run_page
from tests.processes import start

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *sorted((ROOT / "docs").rglob("*.md"))]
# With the blocks that each has. The tutorials run from a wheel, in test_installation.py.
EXECUTED = {"configs.md": 4, "trainer.md": 1, "torch.md": 1, "synthetic.md": 3, "questions.md": 4, "rbm.md": 1}
PUBLIC = {name: module for module in (beliefnets, lightning, plugins) for name in module.__all__}


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("name", EXECUTED)
def test_a_pages_examples_run_in_order(name, capsys):
    assert run_page(ROOT / "docs" / "how-to" / name) == EXECUTED[name]
    assert "Warning" not in capsys.readouterr().err


def test_the_example_of_partial_fit_runs():
    blocks = BLOCK.findall((ROOT / "docs" / "how-to" / "large-data.md").read_text())
    (example,) = (block for _, language, block in blocks if language == "python")
    exec(example, names := {})
    assert names["rbm"].settings_.hidden == 8


def run_examples(name):
    kind = TrainedModel if name == "TrainedModel" else getattr(PUBLIC[name], name)
    runner, names = doctest.DocTestRunner(), vars(inspect.getmodule(kind))
    for test in doctest.DocTestFinder().find(kind, globs=names.copy()):
        runner.run(test)
    assert (runner.failures, runner.tries > 0) == (0, True)


@pytest.mark.parametrize("name", [*PUBLIC, "TrainedModel"])
def test_each_public_name_has_an_example_that_runs(name):
    if name in ("register_unit", "Model"):
        # What these examples register would stay for other tests to find.
        code, output = start(run_examples, name).end()
        assert code == 0, output
    else:
        run_examples(name)


def test_the_reference_lists_every_public_name():
    listed = re.findall(r"^::: (\S+)", (ROOT / "docs" / "reference" / "python.md").read_text(), re.MULTILINE)
    assert {f"{module.__name__}.{name}" for name, module in PUBLIC.items()} <= set(listed)


def test_the_config_reference_is_that_of_the_schemas():
    script = runpy.run_path(ROOT / "scripts" / "config_page.py")
    assert script["written"]() == script["PAGE"].read_text(), "Run scripts/config_page.py"
    built_in = {kind for kind in Option.options().values() if kind.__module__.startswith("beliefnets.settings.")}
    assert built_in <= script["TITLES"].keys()


def test_the_other_training_commands_are_valid(cli):
    pages = [page for page in PAGES if page.parent.name != "tutorials"]
    blocks = [
        block for page in pages for _, kind, block in BLOCK.findall(page.read_text()) if kind in ("sh", "console")
    ]
    trainings = {tuple(words) for block in blocks for words in commands(block) if words[0] == "train"}
    assert len(trainings) > 15
    for command in trainings:
        if not {"--config-path", "--config-dir", "experiment=factors"} & set(command):
            # Each size of the face sweep is checked elsewhere, and takes long.
            cli(*command, *["model.hidden=3"] * ("experiment=faces" in " ".join(command)), "--cfg", "job")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for file, _, anchor in (link.partition("#") for link in re.findall(r"\]\((?!https?:)(.*?)\)", page.read_text())):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_marked_tables_are_those_of_the_recorded_runs():
    script = runpy.run_path(ROOT / "scripts" / "results_page.py")
    marked = {name for page in script["PAGES"] for _, name, _ in script["MARKED"].findall(page.read_text())}
    assert marked == script["TABLES"].keys()
    for page in script["PAGES"]:
        assert script["written"](page) == page.read_text(), "Run scripts/results_page.py"


def test_the_citation_is_of_this_version():
    assert f"\nversion: {__version__}\n" in (ROOT / "CITATION.cff").read_text()
