from training.conftest import make_job  # noqa: F401
