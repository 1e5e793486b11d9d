"""Making and reading the QGIS tests' layers. Changes of CRS go through GDAL, which the plugin doesn't use for them."""

import numpy as np
from osgeo import gdal, gdal_array, osr
from painting import CRS, NORTH, PIXEL, WEST
from qgis.core import QgsFeature, QgsGeometry, QgsPointXY, QgsProcessingFeedback, QgsRasterLayer, QgsVectorLayer

gdal.UseExceptions()


class Feedback(QgsProcessingFeedback):
    """Calls `on_text` with each line of the log and each progress text."""

    def __init__(self, on_text=lambda text: None):
        super().__init__()
        self._on_text = on_text

    def pushInfo(self, text):
        self._on_text(text)

    pushWarning = setProgressText = pushInfo


def run(algorithm, feedback=None, **parameters):
    import processing

    return processing.run(f"orthoscout:{algorithm}", parameters, feedback=feedback)


def moved(points, source, target):
    systems = [osr.SpatialReference(), osr.SpatialReference()]
    for system, name in zip(systems, (source, target), strict=True):
        system.SetFromUserInput(name)
        system.SetAxisMappingStrategy(osr.OAMS_TRADITIONAL_GIS_ORDER)
    return np.array(osr.CoordinateTransformation(*systems).TransformPoints(points))[:, :2]


def raster_layer(path, image, crs=CRS, pixel=PIXEL):
    placed = {
        "outputSRS": crs,
        "outputBounds": (WEST, NORTH, WEST + image.shape[2] * pixel, NORTH - image.shape[1] * pixel),
    }
    gdal.Translate(str(path), gdal_array.OpenArray(image), **placed)
    return QgsRasterLayer(str(path), path.stem)


def scratch_layer(objects, crs=CRS, field="class"):
    """Boxes given in `CRS`, left as unsaved edits of a layer in `crs`."""
    layer = QgsVectorLayer(f"Polygon?crs={crs}&field={field}:string", "drawn", "memory")
    layer.startEditing()
    for name, (west, south, east, north) in objects:
        feature = QgsFeature(layer.fields())
        ring = moved([(west, south), (east, south), (east, north), (west, north)], CRS, crs)
        feature.setGeometry(QgsGeometry.fromPolygonXY([[QgsPointXY(*point) for point in ring]]))
        feature.setAttributes([name])
        layer.addFeature(feature)
    return layer


def objects_of(layer):
    """Each feature's class and box, in `CRS`."""
    found = []
    for feature in layer.getFeatures():
        ring = moved([(point.x(), point.y()) for point in feature.geometry().vertices()], layer.crs().authid(), CRS)
        found.append((feature["class"], (*ring.min(0), *ring.max(0))))
    return found
