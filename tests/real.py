"""Real imagery, which isn't part of the repository."""

import pytest

from orthoscout.tools.places import DATA


def real(name):
    if not (DATA / name).exists():
        pytest.skip(f"{name} isn't in {DATA}; set ORTHOSCOUT_DATA")
    return DATA / name
