"""A model of each kind."""

import pytest

from tests.evaluate.logs import KINDS, fit, keep_terms


@pytest.fixture(scope="session", params=[*KINDS, "empty"])
def model(request):
    return keep_terms(fit()) if request.param == "empty" else fit(request.param)
