"""Running the zoo's own scripts."""

import argparse
import importlib
import runpy
import sys

import gymnasium as gym
import rl_zoo3.train

from sb3_treegen.checks import nearest
from sb3_treegen.zoo import register
from sb3_treegen.zoo.algorithms import ALGORITHMS
from sb3_treegen.zoo.files import ConfigError
from sb3_treegen.zoo.masks import playing_with_masks


def run(command: str, flags: list[str]) -> None:
    register()
    try:
        sys.argv = [f"sb3_treegen {command}", *_prepared(command, flags)]
        if command == "train":
            rl_zoo3.train.train()
        else:
            with playing_with_masks():
                runpy.run_module(f"rl_zoo3.{command}", run_name="__main__")
    except ConfigError as error:
        sys.exit(f"Error: {error}")


def _prepared(command: str, flags: list[str]) -> list[str]:
    """Import the user's envs, which ``record_video`` has no flag for, and put our defaults first."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--algo", default="treegen_dqn")
    parser.add_argument("--env", default="CartPole-v1")
    parser.add_argument("--gym-packages", nargs="+", default=[])
    known, rest = parser.parse_known_args(flags)
    for package in known.gym_packages:
        try:
            importlib.import_module(package)
        except ModuleNotFoundError as error:
            raise ConfigError(f"--gym-packages {package}: {error}.") from error
    if known.env not in gym.registry:
        raise ConfigError(
            f"Unknown env {known.env!r}. {nearest(known.env, gym.registry)} Your own needs --gym-packages."
        )
    first = ["--algo", known.algo, "--env", known.env]
    if known.gym_packages and command == "train":  # for the record in args.yml
        first += ["--gym-packages", *known.gym_packages]
    if known.algo in ALGORITHMS and command != "train":  # the zoo would look on the Hugging Face Hub
        first += ["--folder", "logs", *["--device", "cpu"] * (command == "enjoy")]
    return first + rest
