"""The `graphrec` command: one module for each subcommand, and one place for errors."""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module

from graphrec_jax.cli.devices import joined, leave_job
from graphrec_jax.cli.output import drop_output
from graphrec_jax.cli.runtime import collect_less
from graphrec_jax.errors import InputError, TrainingError

# Each module has a one-line docstring, `add_arguments(parser)` and `run(args)`.
COMMANDS: tuple[str, ...] = (
    "train",
    "evaluate",
    "predict",
    "recommend",
    "similar",
    "explain",
    "inspect",
    "centrality",
    "tune",
    "bench",
    "compare",
    "reproduce",
)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="graphrec", description="Predict ratings from a rating graph and a social graph."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in COMMANDS:
        module = import_module(f"graphrec_jax.cli.{name}")
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.add_argument("--json", action="store_true", help="print one JSON object")
        command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:  # the process is the command's own
        collect_less()
    args = build_parser().parse_args(argv)
    try:
        with joined(args):
            args.run(args)
            sys.stdout.flush()
        return 0
    except BrokenPipeError:
        drop_output()
        status = 141
    except (InputError, TrainingError) as error:
        print(f"graphrec: {error}", file=sys.stderr)
        status = 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        status = 130
    except Exception:
        leave_job(1, crashed=True)
        raise
    leave_job(status)
    return status
