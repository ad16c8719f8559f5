import os
from pathlib import Path

import pytest
from hypothesis import settings

# Set before any library is imported: no test may look for credentials, prices or telemetry off this machine.
os.environ.update(AWS_EC2_METADATA_DISABLED="true", LITELLM_LOCAL_MODEL_COST_MAP="True", LANGSMITH_TRACING="false")
os.environ.setdefault("PREFIXWATCH_TOOLS", str(Path(__file__).parents[1] / ".tools"))

pytest_plugins = ["pytester", "tests.support.provider", "tests.support.watched"]

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference_data():
    """The folder of other people's data that is not part of this project."""
    if not os.environ.get("REFERENCE_DATA"):
        pytest.skip("REFERENCE_DATA does not name a folder with recorded/ and grafana-schemas/")
    return Path(os.environ["REFERENCE_DATA"])
