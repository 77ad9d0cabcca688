from tests.support.staging import processes  # noqa: F401
