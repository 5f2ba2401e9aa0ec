"""Reading files, and writing them so that a kill at any instant leaves either the old content or the new."""

import json
import os
import time
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any

from dagger.errors import DaggerError

UNFINISHED = ".unfinished"


def write(path: Path, content: bytes) -> None:
    draft = path.with_name(path.name + UNFINISHED)
    with draft.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    for _ in range(20):
        with suppress(PermissionError):  # Windows refuses while a reader or a virus scanner has the file open
            draft.replace(path)
            return
        time.sleep(0.05)
    draft.replace(path)


def write_json(path: Path, value: Any, indent: int | None = 1) -> None:
    write(path, json.dumps(value, indent=indent).encode())


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise damaged(path, error) from error


def read_toml(path: Path, what: str, example: str) -> dict[str, Any]:
    """A file that people type. In its keys, neither letter case nor `-` for `_` counts."""
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise DaggerError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise DaggerError(f"Cannot read the {what} in {path}: {error.strerror}.") from error
    except tomllib.TOMLDecodeError as error:
        raise DaggerError(f"{path} is not valid TOML: {error}. Lines look like: {example}") from error
    found: dict[str, Any] = {}
    for key, value in table.items():
        if (name := key.lower().replace("-", "_")) in found:
            raise DaggerError(f"{path} sets {name} twice.")
        found[name] = value
    return found


def damaged(path: Path, cause: object) -> DaggerError:
    return DaggerError(f"{path} is damaged ({cause}). Restore it from a copy.")
