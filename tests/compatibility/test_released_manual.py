"""A program that follows the manual of the last release keeps working."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.compatibility.offered import offered
from tests.support import manual
from tests.support.releases import RELEASES, source_or_skip

ROOT = Path(__file__).parents[2]
WITH_EXAMPLES = [
    *("README.md", "api.md", "backup.md", "batches.md", "browser-options.md", "lease-alone.md"),
    *("monitoring.md", "operating.md", "pace-and-schedules.md", "pipelines.md", "profiles.md"),
    *("site-changes.md", "writing-jobs.md"),
]


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    return source_or_skip(folder, RELEASES["1.1"], "README.md", "docs", "examples").parent


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_its_examples_run(name, release, client, site, tmp_path):
    pages = {page.name: page for page in manual.pages(release) if manual.own_code(page)}
    assert [*pages] == WITH_EXAMPLES
    manual.run_examples(pages[name], client, site, tmp_path)


def test_its_task_files_load(release):
    """Their sites take long to start, and today's examples run on them."""
    command = [sys.executable, "-c", "import gradio_caption, jupyterlab_notes, orders_pipeline"]
    subprocess.run(command, cwd=release / "examples", check=True)


@pytest.mark.quick
def test_its_commands_parse(release):
    pages = [page for page in manual.pages(release) if any(manual.commands(page))]
    assert pages
    for page in pages:
        manual.parse_commands(page)


def test_each_name_flag_route_and_field_that_it_shows_is_where_it_was(release):
    text = "".join(page.read_text() for page in manual.pages(release))
    code = " ".join(re.findall(r"```.*?```|`[^`]+`", text, re.DOTALL))
    words = {*re.findall(r"\w+", code), *re.findall(r"[\w-]+", code)}
    # It says that keywords are named as the options are.
    words |= {word.lstrip("-").replace("-", "_") for word in words}
    env = os.environ | {"PYTHONPATH": str(release / "src")}
    command = [sys.executable, "-m", "tests.compatibility.offered"]
    then = subprocess.check_output(command, env=env, cwd=ROOT, text=True).splitlines()

    shown = {line for line in then if line.split()[-1] in words}

    assert shown >= {
        "leasewright job list --state",
        "leasewright App task takes lock_timeout",
        "Client jobs edit_all returns need_retry",
        "/api/v1/jobs/ID/resolve POST requestBody not_submitted",
    }
    assert sorted(shown.difference(offered())) == []
