"""A new user's whole path through the panel, from the zip."""

import os
import sys
from pathlib import Path

import painting
from desktop import answer, click, drag, iface, install, look_at, messages, pause, play, press, shoot, wait
from layers import objects_of, raster_layer
from qgis import utils
from qgis.core import (
    QgsApplication,
    QgsCoordinateReferenceSystem,
    QgsProcessingModelAlgorithm,
    QgsProject,
    QgsRectangle,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtTest import QTest
from qgis.PyQt.QtWidgets import QAction, QApplication, QComboBox, QLineEdit

IMAGE, IN_PIXELS = painting.scene(1, 1080, 1080)
OBJECTS = painting.on_map(IN_PIXELS)
WEST, NORTH, SIDE = painting.WEST, painting.NORTH, 540
project = QgsProject.instance()


def idle(dock):
    wait(lambda: not dock.work.runner.running)
    wait(lambda: dock.work.ledger or dock.work.layer("results") is None)
    pause()


def set_up(desktop, dock):
    """With no engine, the panel and any job offer to set it up."""
    assert dock.isVisible() and "set up the engine" in dock.advice.text()
    project.addMapLayer(raster_layer(Path("scene.tif").absolute(), IMAGE))
    click(dock.detecting.try_view)
    idle(dock)
    assert any("isn't set up" in text for text in messages())
    iface.messageBar().clearWidgets()
    click(dock.set_up)
    dialog = desktop.engine_dialog()
    assert "300 MB" in dialog.status.text()
    shoot("engine.png", dialog)
    dialog.index_only.setChecked(True)
    click(dialog.install)
    click(dialog.cancel)
    wait(lambda: not dialog.runner.running)
    assert dock.set_up.isVisible()
    dialog.hide()
    # The test of set-up itself is in test_setup.py.
    Path(os.environ["ORTHOSCOUT_HOME"], "engine").symlink_to(os.environ["READY_ENGINE"])
    dialog.changed.emit("")
    dialog.copy_diagnostics()
    wait(lambda: "Device: " in QApplication.clipboard().text())
    iface.messageBar().clearWidgets()


def first_detection(dock):
    """Three clicks: two for the model."""
    models = dock.detecting.models
    models.setCurrentIndex(models.findData("urban-trees"))
    click(dock.detecting.try_view)
    idle(dock)
    assert dock.detecting.count.text().endswith("shown") and not messages()
    project.removeMapLayer(dock.work.layer("results"))


def label(dock, raster):
    labelling, north = dock.labelling, QgsRectangle(WEST, NORTH - SIDE / 2, WEST + SIDE, NORTH)
    click(labelling.boxes)
    wait(labelling.tool.isActive)
    for name in ("disc", "cross"):
        pause()
        QTest.keyClicks(labelling.new_class, name)
        QTest.keyClick(labelling.new_class, Qt.Key.Key_Return)
    look_at(raster, north)
    wanted = [(kind, box) for kind, box in OBJECTS if box[1] > north.yMinimum()]
    for kind, box in wanted:
        press("1" if kind == "disc" else "2")
        drag(raster, box)
    for undo in (lambda: press("z", Qt.KeyboardModifier.ControlModifier), lambda: click(labelling.undo)):
        drag(raster, (WEST + 5, NORTH - 5, WEST + 30, NORTH - 30))
        wait(lambda: dock.work.drawn.total() == 73, 10)
        undo()
        wait(lambda: dock.work.drawn.total() == 72)
    assert [labelling.classes.item(row).text() for row in (0, 1)] == ["1  disc: 36", "2  cross: 36"]
    painting.assert_same(objects_of(dock.work.layer("labels")), wanted, 1)
    iface.mapCanvas().zoomByFactor(0.3)
    click(labelling.complete)
    assert dock.work.layer("areas").featureCount() == 1 and dock.advice.text().startswith("Next: train")
    look_at(raster, north)
    shoot("labels.png")


def train(dock, button, steps):
    """Stopped by the user after some steps, so that a slow machine learns as much as a fast one."""
    training = dock.training
    training.minutes.setValue(0.6)
    click(button)
    wait(lambda: not dock.work.runner.running or any(one.scores and one.step > steps for one in training.plot.history))
    if dock.work.runner.running:
        assert "left" in training.progress.text()
        shoot("training.png")
        click(training.stop)
    idle(dock)
    assert "AP50" in training.outcome.text(), messages()
    iface.messageBar().clearWidgets()
    return dock.detecting.models.currentData()


def review(dock, raster):
    reviewing, layer = dock.reviewing, dock.work.layer("results")
    threshold = layer.customProperty("orthoscout/threshold")
    nearest = min(abs(feature["score"] - threshold) for feature in layer.getFeatures())
    click(reviewing.start)
    assert abs(layer.getFeature(reviewing.current)["score"] - threshold) == nearest
    shoot("review.png")
    first = reviewing.current
    press("x")
    press("b")
    assert reviewing.current == first and not dock.work.ledger.decisions
    press("n")
    expected = {}
    for key in "aax2":
        feature = layer.getFeature(reviewing.current)
        assert feature.id() != first
        assert iface.mapCanvas().extent().contains(feature.geometry().boundingBox())
        name = reviewing.classes.itemText(1)[3:] if key == "2" else feature["class"]
        expected[feature.id()] = ("rejected" if key == "x" else "accepted", name)
        press(key)
    look_at(raster, raster.extent())
    drag(raster, OBJECTS[0][1])
    saved = QgsVectorLayer(layer.source())
    decided = {one.id(): (one["review"], one["class"]) for one in saved.getFeatures("review IS NOT NULL")}
    assert decided.pop(max(decided))[0] == "added" and decided == expected


def export(dock):
    def name_file(dialog):
        QTest.keyClicks(dialog.findChild(QLineEdit, "fileNameEdit"), str(Path("found").absolute()))
        dialog.accept()

    counts = []
    for key in (Qt.Key.Key_Home, Qt.Key.Key_End):
        QTest.keyClick(dock.detecting.slider, key)
        counts.append(dock.detecting.count.text())
    assert counts == [f"{dock.work.layer('results').featureCount() - 1} shown", "4 shown"]
    dock.detecting.slider.setValue(35)
    answer(name_file)
    click(dock.detecting.export)
    idle(dock)
    found = QgsVectorLayer("found.gpkg")
    assert f"{found.featureCount()} shown" == dock.detecting.count.text()
    assert found.crs().authid() == "EPSG:3857" and 130 < found.featureCount() < 200
    shoot("found.png")


def library(desktop, model):
    desktop.show_library()
    dialog = next(one for one in QApplication.topLevelWidgets() if hasattr(one, "manage"))
    shoot("library.png", dialog)
    for action, source, name in (("import", model, "copy"), ("rename", "copy", "shapes"), ("delete", model, "")):
        dialog.manage(action, source, name)
        wait(lambda: not dialog.runner.running)
    titles = [dialog.list.item(row).text().splitlines()[0] for row in range(dialog.list.count())]
    assert "shapes" in titles and not {"copy", Path(model).stem} & set(titles) and len(titles) == 5
    dialog.hide()


def model_widgets():
    """MODEL offers the library in the modeler and in the batch dialog."""
    from processing.gui.BatchAlgorithmDialog import BatchAlgorithmDialog
    from processing.modeler.ModelerParametersDialog import ModelerParametersDialog

    algorithm, model = (
        QgsApplication.processingRegistry().createAlgorithmById("orthoscout:detect"),
        QgsProcessingModelAlgorithm(),
    )
    batch = BatchAlgorithmDialog(algorithm.create(), iface.mainWindow())
    batch.show()
    shoot("batch.png", batch)
    assert any(one.findData("urban-trees") >= 0 for one in batch.findChildren(QComboBox))
    batch.hide()
    step = ModelerParametersDialog(algorithm, model)
    step.show()
    next(one for one in step.findChildren(QAction) if one.text() == "shapes").trigger()
    shoot("modeler.png", step)
    assert any(one.text().endswith("shapes.orthoscout") for one in step.findChildren(QLineEdit))
    step.hide()


def upsets(dock):
    """Layers removed, the project closed and the plugin reloaded, each during a job."""
    for upset in (project.removeAllMapLayers, project.clear, lambda: utils.reloadPlugin("orthoscout")):
        project.read("work.qgz")
        idle(dock)
        assert len(dock.work.ledger.decisions) == 5
        wait(lambda: dock.work.drawn.total() == 72)
        QTest.mouseClick(dock.detecting.search_all, Qt.MouseButton.LeftButton)
        assert dock.work.runner.running
        upset()
        wait(lambda: not QgsApplication.taskManager().countActiveTasks())
        assert upset != project.clear or not project.mapLayers()
    assert utils.unloadPlugin("orthoscout")
    pause()
    assert not QgsApplication.processingRegistry().providerById("orthoscout")
    assert not [one for one in iface.mainWindow().children() if "orthoscout" in type(one).__module__]
    assert not {"torch", "rasterio"} & sys.modules.keys()


def main():
    QApplication.setAttribute(Qt.ApplicationAttribute.AA_DontUseNativeDialogs)
    if theme := os.environ.get("ORTHOSCOUT_THEME"):
        QgsApplication.setUITheme(theme)
    desktop = install(os.environ["PLUGIN_ZIP"])
    dock = desktop.dock()
    set_up(desktop, dock)
    raster = dock.work.layer("imagery")
    project.setCrs(QgsCoordinateReferenceSystem("EPSG:3857"))
    look_at(raster, raster.extent())
    first_detection(dock)
    label(dock, raster)
    first = train(dock, dock.training.train, 200)
    assert not dock.work.layer("labels").isModified()

    look_at(raster, QgsRectangle(WEST, NORTH - SIDE, WEST + SIDE, NORTH - SIDE * 0.6))
    click(dock.detecting.try_view)
    idle(dock)
    review(dock, raster)
    second = train(dock, dock.reviewing.retrain, 0)
    assert "before" in dock.training.outcome.text() and second != first and Path(first).exists()
    click(dock.detecting.search_all)
    idle(dock)
    assert len(dock.work.ledger.decisions) == 5
    export(dock)
    project.write("work.qgz")
    library(desktop, first)
    model_widgets()
    upsets(dock)


play(main)
