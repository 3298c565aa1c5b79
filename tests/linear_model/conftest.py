import pytest

from simdlearn._core.threads import serial_blas
from simdlearn.linear_model._solvers import certifier
from simdlearn.linear_model._solvers import routes as choice
from simdlearn.linear_model._solvers.dual import ascent
from simdlearn.linear_model._solvers.quasi_newton import by_columns, planner, working_set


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

    def curvature(_, builder, *arguments):
        n_rows, coupled, _ = builder.plan
        whole = coupled == builder.loss.softmax
        return "diagonal" if not n_rows else "Hessian" if whole else "blocks"

    watch(choice, "SmallNewton", lambda *_: "small")
    watch(choice, "RowSpace", lambda *_: "wide")
    watch(choice, "_sample_optimum", lambda start, *_: start is not None and "sample")
    watch(
        choice, "pursue", lambda _, builder, *rest: "stack" if builder.loss.stacked else "general"
    )
    watch(ascent, "_Ascent", lambda *_: "dual")
    watch(planner.Planner, "build", curvature)
    watch(planner, "Rotated", lambda *_: "shared axes")
    watch(certifier.Certifier, "exact_point", lambda *_: "rough")
    watch(
        by_columns, "ColumnModel", lambda model, *_: "preconditioned" if model.blocks else "columns"
    )
    watch(planner.SturdyPlanner, "build", lambda *_: "sturdy")
    watch(certifier, "_tilt_by_root", lambda *_: "root")
    watch(working_set, "_likely_features", lambda *_: "working set")
    return taken
