import gc
import os
from importlib.metadata import version

# The tests' programs are run once or twice, so optimizing them costs more than it gains.
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
# XLA's older code generator compiles them in a quarter of the time. A flag that XLA does not know is fatal.
if version("jaxlib").startswith(("0.9.", "0.10.")):
    os.environ.setdefault("XLA_FLAGS", "--xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1")
# Nobody reads the line numbers in these programs, and recording them slows the lowering.
os.environ.setdefault("JAX_TRACEBACK_IN_LOCATIONS_LIMIT", "0")
os.environ.setdefault("JAX_PLATFORMS", "cpu")
os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
os.environ.setdefault("OMP_NUM_THREADS", "1")

import itertools

import pytest
from helpers import spec_text
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# Tracing makes millions of objects, and by default the collector takes about a tenth of the time to walk them.
gc.set_threshold(100_000, 20, 20)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(params=[pytest.param("brax", marks=pytest.mark.slow), "gymnasium"])
def kind(request):
    """One kind for each engine."""
    return request.param


@pytest.fixture(params=[pytest.param("mjx", marks=pytest.mark.slow), "native"])
def backend(request):
    """One backend of the kind mujoco for each engine."""
    return request.param


@pytest.fixture
def write(tmp_path):
    """Writes a spec on a toy env, from the YAML of its other sections."""
    numbers = itertools.count()

    def write(kind, body="", env="Toy", **kwargs):
        path = tmp_path / f"spec{next(numbers)}.yaml"
        path.write_text(spec_text(kind, body, env, **kwargs))
        return path

    return write


@pytest.fixture
def load(write):
    import envspec

    return lambda *args, **kwargs: envspec.load(write(*args, **kwargs))
