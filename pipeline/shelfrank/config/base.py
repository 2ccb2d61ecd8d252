"""The base classes of settings, and loading them from a preset or a YAML file with overrides."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from shelfrank.core.errors import SettingsError

_PACKAGE = Path(__file__).parents[1]
# A wheel has configs/ and inputs/demo/ inside the package; a clone has them at its root.
BUNDLED_DIRECTORY = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parents[1]
# Dotted keys with their values, or `key=value` strings whose values are YAML.
type Overrides = Mapping[str, Any] | Sequence[str]


# pydantic appends the type of a union's member to the location of its error.
UNION_MEMBER = re.compile(r"\.(?:constrained-\w+|\w+\[[^.]*\])")


@dataclass(frozen=True)
class Neutral:
    """Field annotation: at `value`, a step behaves as it did before the field existed."""

    value: Any


class SettingsSection(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    def get_cache_values(self, *names: str) -> dict[str, Any]:
        """Return the fields `names` for a cache key, omitting those at their `Neutral` value."""
        fields, values = type(self).model_fields, self.model_dump(mode="json", include=set(names))
        return {
            name: values[name]
            for name in names
            if Neutral(getattr(self, name)) not in fields[name].metadata
        }


class CommandSettings(SettingsSection):
    """All the settings of one command."""

    presets: ClassVar[Path] = BUNDLED_DIRECTORY / "configs"

    @classmethod
    def load(cls, preset: str | Path | None = None, overrides: Overrides = ()) -> Self:
        """Read a preset or a YAML file, and apply `overrides`. None removes a preset's entry."""
        values: Any = {}
        if preset is not None:
            path = _resolve_preset(preset, cls.presets)
            values = _parse_yaml(path.read_bytes(), str(path)) or {}
            if not isinstance(values, dict):
                raise SettingsError(f"{path}: expected a mapping of settings")
        for key, value in parse_overrides(overrides):
            _apply_override(values, key, value)
        return cls.from_values(values)

    @classmethod
    def from_values(cls, values: dict[str, Any]) -> Self:
        """Validate `values`, raising SettingsError with every problem."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise SettingsError("; ".join(map(_format_problem, error.errors()))) from None

    def to_yaml(self) -> str:
        return yaml.safe_dump(self.model_dump(), sort_keys=False, allow_unicode=True)


def parse_overrides(overrides: Overrides) -> list[tuple[str, Any]]:
    """Return (dotted key, value) pairs, with paths converted to strings."""
    if isinstance(overrides, Mapping):
        return [(k, str(v) if isinstance(v, Path) else v) for k, v in overrides.items()]
    if isinstance(overrides, str):
        raise SettingsError(f"overrides must be a dict or a list of key=value, got {overrides!r}")
    return [_parse_override(override) for override in overrides]


def check_overrides(overrides: Overrides, supported: Sequence[str], command: str) -> None:
    """Refuse an override outside the keys or sections `supported`, which `command` would ignore."""
    for key, value in parse_overrides(overrides):
        if any(f"{key}.".startswith(f"{prefix}.") for prefix in supported):
            continue
        if not isinstance(value, dict):
            raise SettingsError(
                f"{command} does not use the setting '{key}'; it takes {', '.join(supported)}"
            )
        check_overrides({f"{key}.{name}": item for name, item in value.items()}, supported, command)


def _parse_override(override: str) -> tuple[str, Any]:
    key, _, text = override.partition("=")
    key = key.strip()
    if not text.strip(" "):
        raise SettingsError(f"an override must be key=value, got '{override}'")
    # YAML would truncate the header `Item #`, read `No` as False and reject the separator `|`.
    takes_text = key.startswith("columns.") or key in ("files.separator", "files.sheet")
    if takes_text and text.strip() != "null" and text[0] not in "'\"":
        return key, text
    return key, _parse_yaml(text, f"setting '{key}'")


def _apply_override(values: dict[str, Any], key: str, value: Any) -> None:
    *parents, leaf = key.split(".")
    for parent in parents:
        section = values.get(parent, {})
        if not isinstance(section, dict):
            raise SettingsError(f"unknown setting '{key}'")
        values[parent] = dict(section)  # a YAML alias shares one dict between several keys
        values = values[parent]
    if value is None and leaf in values:
        del values[leaf]  # drops an encoder, or restores a setting's default
    else:
        values[leaf] = value


def _resolve_preset(preset: str | Path, directory: Path) -> Path:
    presets = {path.stem: path for path in sorted(directory.glob("*.yaml"))}
    path = presets.get(str(preset), Path(preset))
    if not path.is_file():
        raise SettingsError(f"'{preset}' is neither a file nor a preset ({', '.join(presets)})")
    return path


def _parse_yaml(text: str | bytes, origin: str) -> Any:
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise SettingsError(f"{origin}: not valid YAML: {error}") from None


def _format_problem(problem: Any) -> str:
    key = UNION_MEMBER.sub("", ".".join(map(str, problem["loc"])))
    if problem["type"] == "extra_forbidden":
        return f"unknown setting '{key}'"
    if problem["type"] == "missing":
        return f"missing setting '{key}'"
    return f"setting '{key}': {problem['msg']}, got {problem['input']!r}"
