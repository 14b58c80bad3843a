"""Train, enjoy or record an agent with rl-zoo, which knows this package's algorithms beside its own."""

import argparse
import os
import sys

COMMANDS = ("train", "enjoy", "record_video")


def main() -> None:
    parser = argparse.ArgumentParser(prog="sb3_treegen", description=__doc__)
    parser.add_argument("command", choices=COMMANDS, help="follow it with the zoo's flags, which -h lists")
    command = parser.parse_args(sys.argv[1:2]).command
    sys.path.insert(0, os.getcwd())  # as under `python -m`, so that the console script finds a user's env too
    try:
        from sb3_treegen.zoo.commands import run
    except ModuleNotFoundError as error:
        sys.exit(
            f"{error}. This command needs the zoo extra. In a clone of sb3_treegen: pip install '.[zoo]'"
        )
    run(command, sys.argv[2:])


if __name__ == "__main__":
    main()
