import pytest
from every_estimator import check, suitable

MODELS = suitable()
pytestmark = pytest.mark.filterwarnings("ignore")


def test_the_sweep_is_wide():
    assert len(MODELS) > 85


@pytest.mark.parametrize("grouped", [False, True], ids=["rows", "groups"])
@pytest.mark.parametrize("weighted", [False, True], ids=["equal", "weights"])
@pytest.mark.parametrize("name", MODELS)
def test_an_estimator_does_what_it_would_alone_or_is_refused(name, weighted, grouped, monkeypatch):
    check(MODELS[name], weighted, grouped, monkeypatch)
