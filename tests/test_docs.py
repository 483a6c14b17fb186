"""The docs' examples run, their commands hold only real keys, and their links lead somewhere."""

import doctest
import re
import runpy
import shlex
from pathlib import Path

import pytest

import beliefnets
from beliefnets import lightning

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# With the fewest blocks that each has.
EXECUTED = {
    "tutorial-table.md": 4,
    "tutorial-configs.md": 4,
    "python.md": 4,
    "lightning.md": 2,
    "tables.md": 1,
    "torch.md": 4,
    "images.md": 1,
}
# A block, and the name of the file that it shows, if the paragraph before it is just that name.
BLOCK = re.compile(r"(?:^`(\S+)`:\n\n)?^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def commands(block):
    lines = (shlex.split(line, comments=True) for line in block.replace("\\\n", " ").splitlines())
    return [words[1:] for words in lines if words[:1] == ["beliefnets"]]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("name", EXECUTED)
def test_a_pages_examples_run_in_order(name, cli):
    blocks, namespace = BLOCK.findall((ROOT / "docs" / name).read_text()), {}
    assert len(blocks) >= EXECUTED[name]
    for file, language, block in blocks:
        if file:
            Path(file).parent.mkdir(parents=True, exist_ok=True)
            Path(file).write_text(block)
        elif language == "python":
            exec(block, namespace)
        else:
            assert commands(block)
            for command in commands(block):
                assert "Warning" not in cli(*command).err


MODULES = "DataModule", "GenerativePBNModule", "AutoencoderPBNModule", "DBNModule", "RBMModule", "HarmoniumModule"
MODULES += ("ConvolutionalPBNModule",)
FUNCTIONS = "log_projection", "saddle_point", "log_energy", "sample_manifold", "recover_hidden", "dual"


@pytest.mark.parametrize("name", [*MODULES, *FUNCTIONS, "PBN", "PBNClassifier", "TED", "SmoothReLU", "Monotone"])
def test_a_docstrings_examples_run(name):
    runner, kind = doctest.DocTestRunner(), getattr(lightning if name in MODULES else beliefnets, name)
    for test in doctest.DocTestFinder().find(kind, globs={name: kind}):
        runner.run(test)
    assert (runner.failures, runner.tries > 0) == (0, True)


def test_the_other_training_commands_are_valid(cli):
    blocks = [block for page in PAGES if page.name not in EXECUTED for *_, block in BLOCK.findall(page.read_text())]
    trainings = {tuple(words) for block in blocks for words in commands(block) if words[0] == "train"}
    assert len(trainings) > 20
    for command in trainings:
        if not {"--resume", "--config-dir"} & set(command):
            # Each size of the face sweep is checked elsewhere, and takes long.
            cli(*command, *["model.hidden=3"] * ("experiment=faces" in " ".join(command)), "--cfg", "job")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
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
