from tests.store.harness import store

__all__ = ["store"]
