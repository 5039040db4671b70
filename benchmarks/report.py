"""Run the benchmarks and write docs/performance.md: python -m benchmarks.report --help."""

import argparse
import io
import platform
import re
import subprocess
import sys
from contextlib import redirect_stdout
from importlib.metadata import version
from pathlib import Path
from string import Template

import psutil
from matplotlib.figure import Figure

from fastgd._kernels.runtime.simd import LANES

from . import sweep

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "performance.md"
PART = re.compile(r"<!-- (\w+) -->\n(.*?)<!-- end -->\n", re.DOTALL)  # one benchmark's output there
SCRIPTS = [
    "defaults",
    "compare",
    "optimum",
    "real_tables",
    "other_losses",
    "real_losses",
    "outputs",
    "update_rules",
    "from_compiled",
    "streams",
    "beyond_memory",
]
PACKAGES = ["numba", "numpy", "scipy", "jax", "torch", "scikit-learn", "dask"]
SEED, ROUNDS = 3, 6


def describe_machine():
    name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[1]
    versions = [f"Python {platform.python_version()}", *(f"{p} {version(p)}" for p in PACKAGES)]
    hardware = f"{psutil.cpu_count()} cores of an {name} with {'AVX-512' if LANES == 8 else 'AVX2'}"
    return f"\n*Measured on {hardware}: {', '.join(versions)}.*\n"


def draw(timings, path):
    works = list(dict.fromkeys(timing.work for timing in timings))[::-1]
    ax = Figure(figsize=(7.5, 4.6), layout="constrained").subplots()
    for label, colour, marker, is_near in (
        ("C order or CSR", "C0", "o", True),
        ("F order or frame", "C1", "^", False),
    ):
        shown = [t for t in timings if is_near != bool(re.search(r", (F|frame)\b", t.label))]
        rows = [works.index(t.work) + (0.13 if is_near else -0.13) for t in shown]
        ax.scatter(
            [t.speed_up for t in shown],
            rows,
            s=20,
            c=colour,
            marker=marker,
            alpha=0.7,
            lw=0,
            label=label,
        )
    ax.axvline(1, color="black", linewidth=0.8)
    ax.set(
        xscale="log",
        xlabel="speed-up over the fastest peer",
        yticks=range(len(works)),
        yticklabels=works,
    )
    ax.xaxis.set_major_formatter("{x:g}×")
    ax.grid(alpha=0.25)
    ax.figure.legend(loc="outside upper center", ncols=2, frameon=False)
    ax.figure.savefig(path, dpi=110)


def run_sweep():
    timings = list(sweep.sweep(SEED, ROUNDS))
    draw(timings, ROOT / "docs" / "pictures" / "speed.png")
    with redirect_stdout(io.StringIO()) as groups:
        sweep.print_groups(timings)
    with redirect_stdout(io.StringIO()) as losses:
        sweep.print_cases("Slower than a peer", [t for t in timings if round(t.speed_up, 1) < 1])
    return {"sweep": groups.getvalue(), "losses": losses.getvalue()}


def run_script(name):
    command = [sys.executable, "-m", f"benchmarks.{name}"]
    return {
        name: subprocess.run(command, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout
    }


def write_page(outputs):
    """Write the page with some benchmarks' new outputs. The others keep those that it has."""
    parts = dict(PART.findall(PAGE.read_text("utf-8"))) | outputs
    marked = {name: f"<!-- {name} -->\n{text}<!-- end -->\n" for name, text in parts.items()}
    template = Template(Path(__file__).with_name("performance.template.md").read_text("utf-8"))
    PAGE.write_text(template.substitute(marked).rstrip() + "\n", "utf-8")


def main():
    parser = argparse.ArgumentParser(description="Write docs/performance.md, in over an hour.")
    parts = [*SCRIPTS, "sweep"]
    parser.add_argument("--only", nargs="*", choices=parts, default=parts, help="parts to run")
    chosen = parser.parse_args().only
    write_page({})  # the text may have changed, even if no part is run
    for part in chosen:
        outputs = run_sweep() if part == "sweep" else run_script(part)
        write_page({name: text + describe_machine() for name, text in outputs.items()})


if __name__ == "__main__":
    main()
