"""Markdown tables, as text or printed a line at a time."""


def line(*cells):
    return "| " + " | ".join(map(str, cells)) + " |"


def header(*names):
    return line(*names) + "\n" + line(*["---"] * len(names))


def print_line(*cells):
    print(line(*cells), flush=True)


def print_header(*names):
    print(header(*names), flush=True)
