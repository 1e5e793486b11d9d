import hypothesis
import painting
import pytest
from files import read_objects, save_layer, save_raster

import orthoscout

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def drawn(tmp_path_factory):
    """A raster, and a layer with every object on it."""
    folder = tmp_path_factory.mktemp("drawn")
    image, objects = painting.scene(1)
    return save_raster(folder / "drawn.tif", image), save_layer(folder / "labels.gpkg", painting.on_map(objects))


@pytest.fixture(scope="session")
def model(drawn, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "shapes.orthoscout"
    orthoscout.train_detector(*drawn, output=path, epochs=50, credit="Painted by the tests")
    return path


@pytest.fixture
def detect(model, tmp_path):
    def run(raster, **options):
        orthoscout.detect(raster, model, output=tmp_path / "found.gpkg", overwrite=True, **options)
        return read_objects(tmp_path / "found.gpkg")

    return run
