"""The tests of `test_models.py` at full size, with seeded weights. `make test-models` runs it."""

import pytest
import transformer_cases
import vision_cases
from test_models import test_crnn_reads_lines_of_any_width, test_detector, test_model  # noqa: F401


@pytest.fixture
def small():
    return False


@pytest.fixture(scope="module", params=[*vision_cases.PUBLISHED, *transformer_cases.CASES])
def name(request):
    return request.param
