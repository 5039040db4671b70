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


def print_summary(ratios):
    print(f"\nGeometric mean {statistics.geometric_mean(ratios):.1f}×, least {min(ratios):.1f}×.")
