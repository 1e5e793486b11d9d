import sys

import painting
import pytest
from layers import raster_layer, run, scratch_layer
from qgis.core import QgsApplication, QgsProject, QgsSettings

import orthoscout


@pytest.fixture(scope="session", autouse=True)
def plugin(tmp_path_factory):
    application = QgsApplication([], True, str(tmp_path_factory.mktemp("profile")))
    application.initQgis()
    from processing.core.Processing import Processing

    Processing.initialize()
    recent = QgsSettings().value("orthoscout/recentModels", [])
    loaded = orthoscout.classFactory(None)
    loaded.initProcessing()
    yield loaded
    loaded.unload()
    QgsSettings().setValue("orthoscout/recentModels", recent)
    assert not {"torch", "rasterio", "openvino"} & sys.modules.keys()


@pytest.fixture(autouse=True)
def project():
    yield QgsProject.instance()
    QgsProject.instance().clear()


@pytest.fixture(scope="session")
def model(plugin, tmp_path_factory):
    """Trained from a raster in UTM and unsaved edits in degrees."""
    folder = tmp_path_factory.mktemp("model")
    image, objects = painting.scene(1)
    labels = scratch_layer(painting.on_map(objects), "EPSG:4326", "kind")
    settings = {"CLASS_FIELD": "kind", "EPOCHS": 50, "OUTPUT": str(folder / "shapes.orthoscout")}
    result = run("traindetector", INPUT=raster_layer(folder / "drawn.tif", image), LABELS=labels, **settings)
    assert result["AP50"] > 0.9
    return result["OUTPUT"]
