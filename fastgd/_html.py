"""Small tables, for notebooks to show."""

from collections.abc import Iterable
from html import escape

_LEFT = ' style="text-align: left"'  # notebooks align cells to the right


def html_table(title: str, rows: Iterable[tuple[str, str]]) -> str:
    """Return a table of names and values. All of its text is escaped."""
    body = "".join(
        f"<tr><th{_LEFT}>{escape(name)}</th><td{_LEFT}>{escape(value)}</td></tr>"
        for name, value in rows
    )
    head = f'<tr><th colspan="2"{_LEFT}>{escape(title)}</th></tr>'
    # These classes keep MathJax 2 and 3 from reading a name such as "$ per $" as mathematics.
    classes = "tex2jax_ignore mathjax_ignore"
    return f'<table class="{classes}"><thead>{head}</thead><tbody>{body}</tbody></table>'
