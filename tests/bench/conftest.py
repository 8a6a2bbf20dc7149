from tests.cli.conftest import loans, run

__all__ = ["loans", "run"]
