import json

import pytest

from tests import released
from tests.helpers import ROOT, close

RECORDED = json.loads((ROOT / "tests" / "fixtures" / "released.json").read_text())


@pytest.mark.parametrize("name", RECORDED)
def test_a_call_gives_what_the_release_gave(name):
    close(released.figures(name), RECORDED[name], atol=1e-6 if name.endswith("lp") else 1e-9)
