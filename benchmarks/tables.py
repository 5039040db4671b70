"""Markdown tables of results."""

import statistics


def print_row(cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def print_header(title, columns):
    print(f"\n### {title}\n")
    print_row(columns)
    print_row(["---", *["--:"] * (len(columns) - 1)])


def milliseconds(seconds):
    return f"{float(f'{1e3 * seconds:.3g}'):,g}"


def print_summary(ratios, label="Speed-up"):
    mean = statistics.geometric_mean(ratios)
    print(f"\n{label}: geometric mean {mean:.1f}×, lowest {min(ratios):.1f}×.")
