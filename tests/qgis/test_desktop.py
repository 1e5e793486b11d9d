"""The panel, in the real desktop."""

from pathlib import Path

from orthoscout import jobs
from orthoscout.tools import desktop


def test_a_new_user_draws_trains_detects_reviews_retrains_and_exports(tmp_path):
    places = {"ORTHOSCOUT_HOME": str(tmp_path / "home"), "READY_ENGINE": str(jobs.home() / "engine")}
    played = desktop.play(Path(__file__).with_name("analyst.py"), tmp_path, **places)
    assert played.returncode == 0, played.stdout[-3000:] or played.stderr[-3000:]
    assert (tmp_path / "found.gpkg").exists()
