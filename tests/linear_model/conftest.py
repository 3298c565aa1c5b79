import pytest

from simdlearn._core.threads import serial_blas
from simdlearn.linear_model._solvers import proof as _proof
from simdlearn.linear_model._solvers import routes as _solve
from simdlearn.linear_model._solvers.dual import ascent as _dual
from simdlearn.linear_model._solvers.quasi_newton import planner as _planner
from simdlearn.linear_model._solvers.quasi_newton import working_set as _working_set


@pytest.fixture(autouse=True)
def quick_oracle():
    """The oracle's many small products are several times slower on BLAS's threads."""
    with serial_blas:
        yield


@pytest.fixture
def routes(monkeypatch):
    """The names of the routes that fits have taken."""
    taken = set()

    def watch(owner, attribute, name_of):
        original = getattr(owner, attribute)

        def watched(*arguments):
            result = original(*arguments)
            taken.update(filter(None, [name_of(result, *arguments)]))
            return result

        monkeypatch.setattr(owner, attribute, watched)

    def curvature(_, planner, *arguments):
        plan = planner.plan
        return "diagonal" if not plan.n_rows else "Hessian" if plan.coupled else "blocks"

    watch(_solve, "SmallNewton", lambda *_: "small")
    watch(_solve, "RowSpace", lambda *_: "wide")
    watch(_solve, "_sample_optimum", lambda start, *_: start is not None and "sample")
    watch(
        _solve, "pursue", lambda _, planner, *rest: "stack" if planner.loss.stacked else "general"
    )
    watch(_dual, "_Ascent", lambda *_: "dual")
    watch(_planner.Planner, "build", curvature)
    watch(_planner.SturdyPlanner, "build", lambda *_: "sturdy")
    watch(_proof, "_tilt_by_root", lambda *_: "root")
    watch(_working_set, "_likely_features", lambda *_: "working set")
    return taken
