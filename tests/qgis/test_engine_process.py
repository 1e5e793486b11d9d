"""The engine as a child of QGIS: warm, isolated, and never left behind."""

import os
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import painting
import psutil
import pytest
from layers import Feedback, raster_layer, run, scratch_layer
from qgis.core import QgsProcessingException

IMAGE, OBJECTS = painting.scene(2, 450, 450)


def workers(parent=None):
    return [child.pid for child in psutil.Process(parent).children() if "engine.worker" in child.cmdline()]


@pytest.fixture
def raster(tmp_path):
    return raster_layer(tmp_path / "scene.tif", IMAGE)


def test_worker_stays_warm_and_gets_nothing_of_qgis(model, raster):
    run("detect", INPUT=raster, MODEL=model, OUTPUT="memory:")
    [first] = workers()
    run("detect", INPUT=raster, MODEL=model, OUTPUT="memory:")
    assert workers() == [first]
    names = psutil.Process(first).environ().keys()
    assert "PYTHONPATH" in os.environ
    assert not names & {"PYTHONHOME", "PYTHONPATH", "PROJ_DATA", "PROJ_LIB", "GDAL_DATA", "GDAL_DRIVER_PATH"}


def test_killed_worker_gives_one_message_and_the_next_run_works(model, raster, tmp_path):
    feedback = Feedback(lambda text: text.startswith("Objects") and os.kill(workers()[0], signal.SIGKILL))
    labels = scratch_layer(painting.on_map(OBJECTS))
    with pytest.raises(QgsProcessingException, match=r"^The engine stopped unexpectedly"):
        run("traindetector", feedback, INPUT=raster, LABELS=labels, OUTPUT=str(tmp_path / "m.orthoscout"))
    assert (workers(), list(tmp_path.glob("*orthoscout*"))) == ([], [])
    assert run("detect", INPUT=raster, MODEL=model, OUTPUT="memory:")["COUNT"] == 25


def test_cancelled_detection_writes_nothing(model, raster, tmp_path):
    feedback = Feedback(lambda text: text.startswith("Searching") and feedback.cancel())
    with pytest.raises(QgsProcessingException, match="Cancelled"):
        run("detect", feedback, INPUT=raster, MODEL=model, RESOLUTION=0.04, OUTPUT=str(tmp_path / "out.gpkg"))
    assert not (tmp_path / "out.gpkg").exists()


def test_worker_ends_when_qgis_is_killed(raster, tmp_path):
    from qgis.core import QgsVectorFileWriter

    labels = str(tmp_path / "labels.gpkg")
    options = QgsVectorFileWriter.SaveVectorOptions()
    QgsVectorFileWriter.writeAsVectorFormatV3(
        scratch_layer(painting.on_map(OBJECTS)), labels, raster.transformContext(), options
    )
    values = [f"INPUT={raster.source()}", f"LABELS={labels}", f"OUTPUT={tmp_path / 'm.orthoscout'}"]
    command = [Path(__file__).parents[2] / "run", "qgis_process", "run", "orthoscout:traindetector", "--", *values]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as qgis:
        assert any(line.startswith("Training") for line in qgis.stdout)
        [worker] = workers(qgis.pid)
        qgis.kill()
    deadline = time.monotonic() + 20
    with suppress(psutil.NoSuchProcess):
        while psutil.Process(worker).status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline
            time.sleep(0.1)
