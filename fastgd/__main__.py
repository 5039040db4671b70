"""The command line: a demo, and a command that fills the compile cache."""

import argparse

from ._demo import PICTURE, run_demo
from ._precompile import DTYPES, LAYOUTS, compile_all, find_cache_fault


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m fastgd",
        description="With no command, fit a line with each descent, time it against the NumPy "
        f"reference, and draw its path in {PICTURE} in the current folder.",
    )
    summary = "compile the kernels now, so that later programs load them from the cache"
    command = parser.add_subparsers(dest="command").add_parser(
        "compile", help=summary, description=summary.capitalize() + "."
    )
    command.add_argument("--dtypes", nargs="+", choices=DTYPES, default=DTYPES, help="of X")
    command.add_argument(
        "--layouts", nargs="+", choices=LAYOUTS, default=LAYOUTS, help="of X; most frames are F"
    )
    options = parser.parse_args()
    if options.command is None:
        run_demo()
        return
    if fault := find_cache_fault():
        parser.exit(1, fault + "\n")
    for combination in compile_all(options.dtypes, options.layouts):
        print("Compiled for", combination, flush=True)


if __name__ == "__main__":
    main()
