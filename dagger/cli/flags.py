"""Settings from flags and from a TOML file."""

import argparse
import json
from functools import reduce
from pathlib import Path
from typing import Any

from dagger import files
from dagger.config import Settings
from dagger.errors import DaggerError, unknown


def add(parser: argparse.ArgumentParser, model: type[Settings]) -> None:
    for name, field in model.model_fields.items():
        how: dict[str, Any] = {"metavar": "X"}
        meaning = field.description or ""
        if field.annotation in (bool, bool | None):
            how = {"action": argparse.BooleanOptionalAction}
        elif isinstance(field.default, dict):
            how, meaning = {"metavar": "JSON", "action": "append"}, f"{meaning}; or KEY=VALUE, repeated"
        elif name == "expert":
            how |= {"action": "append"}
        elif isinstance(field.default, list):
            how = {"metavar": "X", "nargs": "+", "action": "extend"}
        if field.default not in (None, {}, []):
            meaning += f" (default: {field.default})"
        parser.add_argument(_flag(name), default=argparse.SUPPRESS, help=meaning, **how)


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def refuse(strays: list[str], model: type[Settings]) -> None:
    if strays and strays[0].startswith("-"):
        raise unknown("flag", strays[0].partition("=")[0], [*map(_flag, model.model_fields), "--json"])
    if strays:
        raise DaggerError(f"{strays[0]!r} follows no flag. If it is part of a value, put that value in quotes.")


def over(base: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """The flags on top of other settings. Keyword arguments are merged key by key."""
    settings = base | given
    if len(given.get("expert", ())) == 1:
        settings["expert"] = given["expert"][0]
    for name in {"env_kwargs", "expert_kwargs", "gate_kwargs", "selector_kwargs"} & given.keys():
        tables = [_keywords(name, text) for text in given[name]]
        keys = [key for table in tables if isinstance(table, dict) for key in table]
        if name == "expert_kwargs" and isinstance(settings.get("expert"), list) and len(set(keys)) < len(keys):
            raise DaggerError(
                "--expert-kwargs go to every teacher, and a key is given twice. For a table each, give one list, as "
                """'[{"speed": 6}, {"speed": 9}]'."""
            )
        settings[name] = reduce(_merged, tables, base.get(name))
    return settings


def _merged(old: Any, new: Any) -> Any:
    """A panel's list has a table for each teacher."""
    if isinstance(old, list) and isinstance(new, dict):
        return [_merged(table, new) for table in old]
    if isinstance(old, dict) and isinstance(new, list):
        return [_merged(old, table) for table in new]
    return old | new if isinstance(old, dict) and isinstance(new, dict) else new


def _keywords(name: str, text: str) -> Any:
    key, equals, value = text.partition("=")
    is_pair = bool(equals) and key.isidentifier()
    try:
        parsed = json.loads({"True": "true", "False": "false", "None": "null"}.get(value, value) if is_pair else text)
    except ValueError:
        parsed = value
    if not is_pair and not isinstance(parsed, dict | list if name == "expert_kwargs" else dict):
        raise DaggerError(f"""{_flag(name)} is {text!r}. Give JSON, as '{{"track": "test"}}', or track=test.""")
    return {key: parsed} if is_pair else parsed


def read(path: Path | None) -> dict[str, Any]:
    if path and path.is_dir():
        raise DaggerError(
            f"Cannot read the settings in {path}: it is a folder. To resume a run, name it as --out {path}."
        )
    return files.read_toml(path, "settings", 'env = "CarRacing-v3"') if path else {}
