import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
LEFT_OVER = (".*", "__pycache__", "build", "dist", "*.egg-info", "uv.lock", "martingauge-report")


@pytest.fixture
def checkout(tmp_path):
    """A copy of the repository, for a test to write in."""
    return shutil.copytree(ROOT, tmp_path / "checkout", ignore=shutil.ignore_patterns(*LEFT_OVER))
