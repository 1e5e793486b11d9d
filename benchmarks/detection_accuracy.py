"""What the default detector learns in the minutes that it is given."""

from collections.abc import Mapping
from pathlib import Path

import shapely

from ..engine import boxes
from ..tools.places import DATA
from . import aircraft
from .harness import AVX2_ONLY, WORK, benchmark, cli, report, run

MODEL = WORK / "aircraft.orthoscout"


def _train(
    model: Path, minutes: float, *arguments: object, variables: Mapping[str, str] | None = None
) -> dict[str, float]:
    """The scores on val, and the seconds that the whole command took."""
    command = cli("traindetector", *arguments, "--minutes", minutes, "--pixel-size", aircraft.PIXEL_M, "-o", model)
    seconds = run(command, variables).seconds
    return aircraft.score(model, aircraft.scenes("val")) | {"seconds": seconds}


@benchmark
def aircraft_all() -> None:
    """All of aircraft/train for 2 minutes."""
    scores = _train(MODEL, 2, "--dataset", DATA / "aircraft/train", "--classes", aircraft.MERGED)
    report("All aircraft, 2 minutes", scores, "precision 0.98, recall 0.965, 105 to 135 s")


@benchmark
def aircraft_few() -> None:
    """The 94 aircraft of three scenes for 1 minute, and again with torch limited to AVX2."""
    drawn = dict(list(aircraft.scenes("train").items())[:3])
    arguments = WORK / "few.orthoscout", 1, *drawn, "--labels", aircraft.layer("few", drawn)
    report("94 aircraft, 1 minute", _train(*arguments), "AP50 0.97, 45 to 75 s")
    report("The same, limited to AVX2", _train(*arguments, variables=AVX2_ONLY), "AP50 0.95")


@benchmark
def aircraft_third() -> None:
    """Labels in only the middle third of each scene, with and without AREAS."""
    third = shapely.box(aircraft.SIDE_PX / 3, -aircraft.SIDE_PX, 2 * aircraft.SIDE_PX / 3, 0)
    scenes = aircraft.scenes("train")
    drawn = {image: shapes[boxes.within(shapely.bounds(shapes), third)] for image, shapes in scenes.items()}
    arguments = WORK / "third.orthoscout", 1, *drawn, "--labels", aircraft.layer("third", drawn)
    areas = aircraft.layer("areas", {image: [third] for image in drawn})
    report("A third labelled, with AREAS", _train(*arguments, "--areas", areas))
    report("A third labelled, no AREAS", _train(*arguments), "AP50 within 0.05 of that")
