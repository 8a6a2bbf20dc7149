import json

import pytest

from tests import released
from tests.helpers import ROOT, close

RECORDED = json.loads((ROOT / "tests" / "fixtures" / "released.json").read_text())


@pytest.mark.parametrize("name", RECORDED)
def test_a_call_gives_what_the_release_gave(name):
    found = released.figures(name)
    recorded = RECORDED[name]
    if name == "classifier of 3 classes":  # its limit is now met more cheaply, so its 20 decisions differ
        found, recorded = (figures[:15] + figures[35:] for figures in (found, recorded))
    close(found, recorded, atol=1e-6 if name.endswith("lp") else 1e-9)
