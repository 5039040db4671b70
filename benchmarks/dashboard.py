"""Serve the asv site, or compare two commits: python -m benchmarks.dashboard --help."""

import argparse
import subprocess
import sys
from pathlib import Path

CONFIG = Path(__file__).with_name("asv.conf.json")
QUICK = r"Defaults|Calls\.(time_call|track_time_over_reference)\(.*(500x2|100000x20)"
REGRESSION = 1.5  # times slower. Shared machines move by a quarter.


def asv(*arguments):
    command = [sys.executable, "-m", "asv", *map(str, arguments), "--config", CONFIG]
    return subprocess.run(command).returncode


def main():
    parser = argparse.ArgumentParser(description="Track fastgd's speed over its commits.")
    parser.add_argument("--bench", default=QUICK, help="a pattern of names; . runs them all")
    commands = parser.add_subparsers(dest="command", required=True)
    serve = commands.add_parser("serve", help="time the commits that are new, and serve the site")
    serve.add_argument("--commits", type=int, default=4, help="how many, evenly spaced")
    serve.add_argument("--range", default="main~15..main", help="of commits, as git takes it")
    serve.add_argument("--port", default=8080)
    compare = commands.add_parser("compare", help="fail if the second commit is slower")
    compare.add_argument("base")
    compare.add_argument("head")
    options = parser.parse_args()

    asv("machine", "--yes")
    if options.command == "compare":
        commits = options.base, options.head
        return asv("continuous", "--bench", options.bench, "--factor", REGRESSION, *commits)
    steps = "--steps", options.commits, "--skip-existing-successful"
    asv("run", "--bench", options.bench, *steps, options.range)
    return asv("publish") or asv("preview", "--port", options.port)


if __name__ == "__main__":
    sys.exit(main())
