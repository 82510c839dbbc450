"""Lets the stores of all tests share compiled SQL.

An engine compiles each statement once, which is nothing to a worker. But each test has new engines,
and would spend a good part of its time on compiling the same statements.
"""

import sqlalchemy
from sqlalchemy.util import LRUCache


class _Compiled(LRUCache):
    """SQLAlchemy's keys begin with the engine's own dialect object. These have its name instead."""

    def get(self, key, default=None):
        return super().get((key[0].name, *key[1:]), default)

    def __setitem__(self, key, compiled):
        super().__setitem__((key[0].name, *key[1:]), compiled)


_compiled = _Compiled(2000)


def create_engine(url, **options):
    return sqlalchemy.create_engine(url, execution_options={"compiled_cache": _compiled}, **options)
