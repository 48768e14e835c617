"""Run the examples of one Markdown page in order, in the current folder.

Every fenced `python` and `sh` block is run, and the Python blocks share one namespace. A comment on
the line before a block changes how it is treated:

    <!-- not run: why -->     it is skipped
    <!-- slow -->             it may take 15 minutes, not 3
    <!-- exits 1 -->          a shell block must end with this status, not 0
    <!-- file: name.toml -->  it is saved under this name, for later blocks

`uv run` is dropped from commands, since the page is run in the project's environment.
"""

import faulthandler
import re
import subprocess
import sys
import textwrap
import types
from pathlib import Path

BLOCK = re.compile(
    r"(?:^ *<!-- *(?P<mark>[^\n]*?) *-->\s*\n)?^ *```(?P<language>\w*)\n(?P<code>.*?)^ *```$",
    re.MULTILINE | re.DOTALL,
)
MARK = re.compile(
    r"(?P<skip>not run: .+)|(?P<slow>slow)|exits (?P<status>\d+)|file: (?P<file>\S+)|"
)
WITHOUT_UV = 'uv() { [ "$1" = run ] && shift && "$@"; }\n'


def run_page(page):
    text = page.read_text("utf-8")
    sys.modules["__main__"] = namespace = types.ModuleType("__main__")
    for block in BLOCK.finditer(text):
        code, mark = textwrap.dedent(block["code"]), MARK.fullmatch(block["mark"] or "")
        line = text.count("\n", 0, block.start("code"))
        print(f"--- {page}, line {line}", file=sys.stderr, flush=True)
        if mark is None:
            sys.exit(f"unknown mark {block['mark']!r}")
        faulthandler.dump_traceback_later(900 if mark["slow"] else 180, exit=True)
        if mark["skip"]:
            continue
        if mark["file"]:
            Path(mark["file"]).write_text(code, "utf-8")
        elif block["language"] in ("python", "py"):
            exec(compile("\n" * line + code, page, "exec"), vars(namespace))
        elif block["language"] in ("sh", "bash", "shell"):
            status = subprocess.run(["bash", "-ec", WITHOUT_UV + code]).returncode
            if status != int(mark["status"] or 0):
                sys.exit(f"the block ended with status {status}")


if __name__ == "__main__":
    run_page(Path(sys.argv[1]))
