"""Markdown tables, printed a line at a time."""


def print_line(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*names):
    print_line(*names)
    print_line(*["---"] * len(names))
