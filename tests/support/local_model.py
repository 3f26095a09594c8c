"""A real model that is small enough for tests, kept between test runs."""

import os

from evalcore.engines.local.endpoint import Endpoint
from evalcore.engines.local.models import find_model
from evalcore.engines.local.settings import Settings
from evalcore.events import Progress
from tests.support import REPOSITORY

TEST_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def local_model_env():
    """The environment in which TEST_MODEL is ready. The first call downloads it, under the engine's own lock."""
    env = {**os.environ, "SKILLTRIAL_CACHE_DIR": str(REPOSITORY / ".tools/cache")}
    Endpoint(find_model(None, TEST_MODEL, env), Settings()).download(Progress())
    return env
