"""Code that comes from JAX's compilation cache loads without XLA's false alarm about the CPU."""

import pytest
from helpers import EXAMPLES, python

pytestmark = pytest.mark.slow

LOADS_FROM_THE_CACHE = """
    import os
    import sys

    import jax
    from jaxlib import utils

    import envspec

    os.dup2(1, 2)  # XLA writes to standard error
    envspec.load(sys.argv[1])
    jax.monitoring.register_event_listener(lambda event, **details: print(event))
    set_level = utils.absl_set_min_log_level
    utils.absl_set_min_log_level = lambda level: print("level", level) or set_level(level)
    for _ in range(2):
        jax.clear_caches()
        jax.jit(jax.numpy.sin)(1.0)
"""


def test_a_cached_program_loads_in_silence_and_xlas_log_is_then_on_again(tmp_path):
    printed = python(
        LOADS_FROM_THE_CACHE,
        EXAMPLES / "point.yaml",
        JAX_COMPILATION_CACHE_DIR=str(tmp_path),
        JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0",
        TF_CPP_MIN_LOG_LEVEL="2",
    )
    assert "cpu_aot_loader" not in printed
    assert printed.splitlines()[-3:] == ["level 3", "level 2", "/jax/compilation_cache/cache_hits"]
