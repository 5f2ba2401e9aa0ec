"""Writing files so that a kill at any instant leaves either the old content or the new."""

import json
import os
import time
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


def damaged(path: Path, cause: object) -> DaggerError:
    return DaggerError(f"{path} is damaged ({cause}). Restore it from a copy.")
