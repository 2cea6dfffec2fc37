import os

import hypothesis
import pytest

pytest.register_assert_rewrite("helpers")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

hypothesis.settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
hypothesis.settings.load_profile("seeded")


@pytest.fixture
def cli(tmp_path):
    """Runs the command line in a scratch folder, where the tests' own back ends can be imported."""
    from helpers import run_cli

    return lambda *arguments, **environment: run_cli(tmp_path, *arguments, **environment)
