"""The manual's screenshots: the panel at work on the demo's tree crowns. `./run docs` plays this in the desktop."""

import json
import os
from pathlib import Path

from desktop import click, drag, iface, install, look_at, pause, play, shoot, wait
from qgis.core import QgsProject, QgsRasterLayer, QgsRectangle
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtTest import QTest
from qgis.PyQt.QtWidgets import QApplication, QDockWidget

WEST, NORTH = 528_000, 4_979_000


def main():
    desktop = install(os.environ["PLUGIN_ZIP"])
    dock, work = desktop.dock(), desktop.dock().work
    iface.mainWindow().findChild(QDockWidget, "Browser").hide()
    desktop.show_engine()
    shoot("engine.png", desktop.engine_dialog())
    desktop.engine_dialog().hide()
    Path(os.environ["ORTHOSCOUT_HOME"]).mkdir(exist_ok=True)
    Path(os.environ["ORTHOSCOUT_HOME"], "engine").symlink_to(os.environ["READY_ENGINE"])
    raster = QgsProject.instance().addMapLayer(QgsRasterLayer(str(Path("imagery.tif").absolute()), "Yellowstone"))

    click(dock.labelling.boxes)
    wait(dock.labelling.tool.isActive)
    pause()
    QTest.keyClicks(dock.labelling.new_class, "tree")
    QTest.keyClick(dock.labelling.new_class, Qt.Key.Key_Return)
    look_at(raster, QgsRectangle(WEST + 20, NORTH - 130, WEST + 140, NORTH - 10))
    view = iface.mapCanvas().extent()
    for box in json.loads(Path("crowns.json").read_text()):
        if view.intersects(QgsRectangle(*box)):
            drag(raster, box)
    click(dock.labelling.complete)
    shoot("labels.jpg")

    dock.training.minutes.setValue(1.5)
    click(dock.training.train)
    wait(lambda: sum(bool(one.scores) for one in dock.training.plot.history) > 2 or not work.runner.running, 120)
    shoot("training.png", dock.training)
    wait(lambda: not work.runner.running, 120)
    iface.messageBar().clearWidgets()
    look_at(raster, QgsRectangle(WEST + 110, NORTH - 230, WEST + 200, NORTH - 145))
    click(dock.detecting.try_view)
    wait(lambda: work.ledger)
    shoot("detect.jpg")
    click(dock.reviewing.start)
    shoot("review.jpg")
    desktop.show_library()
    library = next(one for one in QApplication.topLevelWidgets() if hasattr(one, "manage"))
    library.list.setCurrentRow(1)
    shoot("library.png", library)


play(main)
