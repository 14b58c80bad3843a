"""Reading settings from a config file and from the command line."""

import argparse
import difflib
import importlib
import re
import runpy
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Any

import gymnasium as gym
import yaml
from rl_zoo3.utils import StoreDict


class ConfigError(ValueError):
    """A fault in what the user typed, which needs no traceback."""


class _Loader(yaml.SafeLoader):
    """Reads ``1e-3`` as a number, and refuses a key given twice, of which YAML would drop the first."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if (name := str(key.value)) in seen:
                raise yaml.MarkedYAMLError(problem=f"{name!r} is given twice", problem_mark=key.start_mark)
            seen.add(name)
        return node


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?(\d[\d_]*\.?\d*|\.\d+)[eE][-+]?\d+$"), "-+.0123456789"
)
_Loader.add_implicit_resolver("tag:yaml.org,2002:null", re.compile("None$"), "N")


def shipped(name: str) -> Path:
    return Path(str(resources.files("sb3_treegen.zoo_configs") / name))


def read_config(config: str) -> Mapping[str, Any]:
    """The entries of a YAML file, or the ``hyperparams`` of a Python file or module."""
    try:
        if config.endswith(".py"):
            entries = runpy.run_path(config).get("hyperparams")
        elif config.lower().endswith((".yml", ".yaml")):
            with open(config, "rb") as file:
                entries = yaml.load(file, _Loader)
        else:
            entries = getattr(importlib.import_module(config), "hyperparams", None)
    except (OSError, ImportError, yaml.YAMLError) as error:
        raise ConfigError(f"{config} cannot be read: {error}") from error
    if not isinstance(entries, Mapping):
        raise ConfigError(f"{config} must map env names, or 'default', to their settings.")
    for name, entry in entries.items():
        if not isinstance(entry, Mapping | None):
            raise ConfigError(f"In {config}, {name!r} must be indented under an env's name or 'default'.")
    return entries


def entry_for(entries: Mapping[str, Any], env_id: str, fallback: str, config: str) -> dict[str, Any]:
    """The env's own entry, or else the ``fallback`` one, unless an entry looks like a misspelling."""
    if env_id in entries:
        return dict(entries[env_id] or {})
    unknown = {str(name).lower(): name for name in entries if name not in gym.registry and name != fallback}
    for meant in (env_id, *[fallback] * (fallback not in entries)):
        if typed := difflib.get_close_matches(meant.lower(), unknown, 1, 0.8):
            raise ConfigError(f"In {config}, {unknown[typed[0]]!r} is no known env. Did you mean {meant!r}?")
    if fallback not in entries:
        raise ConfigError(f"{config} has no entry for {env_id}, and none named {fallback!r}.")
    return dict(entries[fallback] or {})


class KeyValues(StoreDict):
    """The zoo's ``key:value`` pairs. A value that is not Python is read as YAML, and the flag can repeat."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, option: Any = None) -> None:
        pairs = dict(getattr(namespace, self.dest) or {})
        for pair in values:
            key, _, text = pair.partition(":")
            if not text or not key.isidentifier():
                parser.error(f"{option} takes key:value, with no space, not {pair!r}")
            try:
                super().__call__(parser, namespace, [pair])
                pairs[key] = getattr(namespace, self.dest)[key]
            except NameError, SyntaxError:
                try:
                    pairs[key] = yaml.load(text, _Loader)
                except yaml.YAMLError:
                    parser.error(f"{option} cannot read the value in {pair!r}")
        setattr(namespace, self.dest, pairs)
