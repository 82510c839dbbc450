"""Keeps the workbook that a batch was sent, and writes answers into it.

Its parts are streamed, and only what must change is touched. So whatever Excel can hold stays, and
memory does not grow with the file.
"""


class Unfit(Exception):
    """The workbook cannot carry its batch's answers. The text completes "because ..."."""
