"""The text of a claim file, and its keys under the names of `Claim`'s fields."""

import math
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Any

from martingauge.theory.errors import InputError, nearest

MAX_FILE_BYTES = 100_000
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
TABLES = {"for": "params", "let": "let", "state": "state", "process": "process", "proof": "proof"}
KEYS = ("title", "source", "claim", "noise", "scale", "stop", "expect", "where", *TABLES)
GREEK_KEY = re.compile(r"^(\s*)(\w*[^\x00-\x7f\W]\w*)(?=\s*=)", re.MULTILINE)


@contextmanager
def file_text(path: str | Path) -> Iterator[str]:
    """The file's text. An input error in the block is given the file's name."""
    try:
        with Path(path).open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise InputError(f"a claim file may have at most {MAX_FILE_BYTES:,} bytes.")
        yield data.decode() if data.isascii() else _decoded(data)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}.") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _decoded(data: bytes) -> str:
    from charset_normalizer import from_bytes

    readings = from_bytes(data, cp_isolation=ENCODINGS, threshold=math.inf)
    return str(min(readings, key=lambda match: ENCODINGS.index(match.encoding), default=""))


def file_fields(text: str) -> dict[str, Any]:
    text = text.replace("\u00a0", " ")
    text = GREEK_KEY.sub(r'\1"\2"', "\n".join(re.split(r"\r\n?|\n", text.lstrip("\ufeff"))))
    try:
        return table_fields(tomllib.loads(text, parse_float=Decimal))
    except InputError:
        raise
    except RecursionError:
        raise InputError("its brackets are nested too deeply.") from None
    except ValueError as error:
        mend = 'Formulas and ranges go in straight quotes, as in n = "1..100".'
        raise InputError(f"is not valid TOML: {error}. {mend}") from None


def table_fields(table: Mapping[str, Any]) -> dict[str, Any]:
    given: dict[str, Any] = {}
    for key, value in table.items():
        name = TABLES.get(key.lower(), key.lower())
        if key.lower() not in KEYS:
            mend = nearest(key, KEYS) or " A parameter belongs under [for]."
            raise InputError(f"unknown key {key!r}.{mend}")
        if name in given:
            raise InputError(f"the key {key.lower()!r} is given twice.")
        given[name] = value
    return given
