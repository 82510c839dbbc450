"""Lets the servers of all tests share their routes' validators.

FastAPI builds one for each parameter and each answer of each route, in every app. That is nothing
to a server that starts once, and more than most tests of it take.
"""

from pydantic import TypeAdapter

_built = {}


def type_adapter(annotated, config=None):
    # Two `Field` objects are never equal, and two types may be written alike.
    key = id(annotated.__origin__), repr((annotated, config))
    if key not in _built:
        # The annotation is kept, so that no other object gets an address that is in the key.
        _built[key] = annotated, TypeAdapter(annotated, config=config)
    return _built[key][1]
