"""Every example runs: the files in examples/, and the code blocks of the README and the docs."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
RUN_PAGE = Path(__file__).with_name("run_page.py")
PAGES = ["README.md", *sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("docs/**/*.md"))]
#: The first pattern that fits a file says how it is run.
RUNNERS = {
    "test_*.py": ["-m", "pytest", "-n", "0"],
    "*.py": [],
    "*.toml": ["-m", "martingauge", "check"],
    "*.ipynb": ["-c", "from nbclient.cli import main; main()"],
    "*.md": [RUN_PAGE],
}
EXAMPLES = sorted(
    {str(path.relative_to(ROOT)) for kind in RUNNERS for path in ROOT.glob(f"examples/**/{kind}")}
)


def run(name, folder):
    runner = next(runner for kind, runner in RUNNERS.items() if Path(name).match(kind))
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return subprocess.run(
        [sys.executable, *runner, name],
        cwd=folder,
        env=os.environ | {"PATH": path, "MPLBACKEND": "agg"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", PAGES + EXAMPLES)
def test_it_runs(name, checkout):
    done = run(name, checkout)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", (ROOT / name).read_text("utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!\w+:)([^)#\s]+)", prose)
    assert [target for target in targets if not ((ROOT / name).parent / target).exists()] == []


@pytest.mark.parametrize(
    ("page", "passes"),
    [
        ("```python\nx = 1\n```\n```text\nx\n```\n```python\nassert x == 1\n```\n", True),
        ("```python\nx = 1\n```\nwords\n  ```python\n  assert x == 2\n  ```\n", False),
        ("```sh\nfalse\ntrue\n```\n", False),
        ("<!-- exits 1 -->\n```sh\ntrue\n```\n", False),
        ("<!-- not run: it fails -->\n```sh\nfalse\n```\n", True),
        ("<!-- sloow -->\n```sh\ntrue\n```\n", False),
        ("<!-- file: a.toml -->\n```toml\nb\n```\n```sh\nuv run grep b a.toml\n```\n", True),
    ],
)
def test_a_page_can_fail(page, passes, tmp_path):
    (tmp_path / "page.md").write_text(page)
    assert (run("page.md", tmp_path).returncode == 0) == passes
