import gc
import os

import jax
import matplotlib
import pytest
from hypothesis import HealthCheck, settings

from bayes_damdp.cli import main

# Most tests compile for longer than they run. Without LLVM's optimisations, that takes a third less.
jax.config.update("jax_disable_most_optimizations", True)
os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"  # for the processes that tests start
gc.set_threshold(50_000)  # tracing makes many objects that last, and each full collection walks them all
matplotlib.use("agg")
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    import matplotlib.pyplot as plt

    plt.close("all")


@pytest.fixture
def command(monkeypatch, capsys):
    """Run the command line in this process; return its status, output and errors."""

    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["bayes-damdp", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code or 0, *capsys.readouterr()

    return run


@pytest.fixture(autouse=True, scope="session")
def shared_compilations(tmp_path_factory):
    """Compile each program once for all the workers: compiling is most of the tests' time."""
    own = tmp_path_factory.getbasetemp()
    folder = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "compiled"
    jax.config.update("jax_compilation_cache_dir", os.environ.get("JAX_COMPILATION_CACHE_DIR", str(folder)))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)


@pytest.fixture
def optimised():
    """Compile as for a user. This is for the few tests whose programs run for longer than they compile."""
    jax.config.update("jax_disable_most_optimizations", False)
    yield
    jax.config.update("jax_disable_most_optimizations", True)


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    """Keep the command line's compilation cache out of the user's."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def compilations(monkeypatch):
    """The functions, among the loops' and the Learner's, that get compiled."""
    from bayes_damdp import compilation

    compiled, compile_one = [], compilation._compile
    monkeypatch.setattr(
        compilation, "_compile", lambda lowered: compiled.append(lowered) or compile_one(lowered)
    )
    return compiled
