"""One module for each row. `measure(bench)` yields its figures; `SECONDS` is a rough cost."""
