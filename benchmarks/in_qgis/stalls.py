"""In the desktop: how long the interface waits at each step of the panel."""

import json
import os
import sys
from pathlib import Path

from desktop import Stalls, click, iface, install, look_at, pause, play, press, wait
from qgis.core import QgsProject, QgsRasterLayer, QgsRectangle, QgsVectorLayer


def main():
    dock = install(os.environ["PLUGIN_ZIP"]).dock()
    work, project = dock.work, QgsProject.instance()
    raster = project.addMapLayer(QgsRasterLayer(os.environ["RASTER"], "imagery"))
    results = project.addMapLayer(QgsVectorLayer(os.environ["RESULTS"], "results"))
    look_at(raster, QgsRectangle(500_000, 3_999_000, 501_000, 4_000_000))
    pause(3)
    stalls, longest = Stalls(), {}

    def done(name):
        wait(lambda: not work.runner.running and work.ledger and not iface.mapCanvas().isDrawing())
        longest[name] = 1000 * stalls.take()

    work.choose("results", results)
    done("choosing the results")
    for value in range(5, 100, 5):
        dock.detecting.slider.setValue(value)
        pause()
    done("the slider")
    click(dock.reviewing.start)
    for key in "axaxbn" * 3:
        press(key)
    done("reviewing")
    dock.detecting.slider.setValue(5)
    dock.detecting.export_to(str(Path("found.gpkg").absolute()))
    done("exporting")
    project.removeMapLayer(results)
    dock.detecting.models.choose("urban-trees")
    look_at(raster, QgsRectangle(500_000, 3_999_000, 501_000, 4_000_000))
    stalls.take()
    click(dock.detecting.try_view)
    done("trying a view")
    click(dock.detecting.search_all)
    done("searching the raster")
    print(json.dumps(longest | {"results of that search": len(work.ledger.waiting)}), file=sys.__stdout__)


play(main)
