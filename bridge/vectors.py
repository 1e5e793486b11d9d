"""Features to the engine and back. Every change of CRS is made here, with the project's datum transformations."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from qgis.core import (
    NULL,
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsCsException,
    QgsExpression,
    QgsExpressionContext,
    QgsFeature,
    QgsFeatureIterator,
    QgsFeatureRequest,
    QgsFeatureSink,
    QgsField,
    QgsFields,
    QgsGeometry,
    QgsProcessingContext,
    QgsProcessingFeatureSource,
    QgsProperty,
    QgsRemappingProxyFeatureSink,
    QgsRemappingSinkDefinition,
    QgsVectorFileWriter,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QMetaType

from ..jobs import FORMULA, ROW_FIELD, ImageryError, LabelError, OutputError, Vector, class_hint, field_text

FIELD_TYPES = {str: QMetaType.Type.QString, float: QMetaType.Type.Double, int: QMetaType.Type.LongLong}


def fields(kinds: Mapping[str, type]) -> QgsFields:
    return QgsFields([QgsField(name, FIELD_TYPES[kind]) for name, kind in kinds.items()])


class Drawn:
    """Labels or areas as the user sees them now, with unsaved edits, filters and selection applied."""

    def __init__(
        self,
        source: QgsProcessingFeatureSource,
        field: str | None,
        usual: Sequence[str],
        context: QgsProcessingContext,
    ) -> None:
        """`field`, or else the first of `usual` that exists, goes to the engine under the name `usual[0]`."""
        self._crs, self._context, self._column = source.sourceCrs(), context, usual[0]
        found = [index for name in ([field] if field else usual) if (index := source.fields().lookupField(name)) >= 0]
        if field and not found:
            names = ", ".join(source.fields().names()) or "none"
            raise LabelError(f"{source.sourceName()} has no field '{field}'. Its fields are: {names}.")
        columns = (found[0] if found else -1, source.fields().lookupField("source"))
        self.hint = (
            ""
            if found
            else class_hint(
                {
                    name: [str(one) for one in source.uniqueValues(n, 22) if one != NULL]
                    for n, name in enumerate(source.fields().names())
                }
            )
        )
        self._rows = []
        unchecked = Qgis.ProcessingFeatureSourceFlag.SkipGeometryValidityChecks
        for feature in source.getFeatures(QgsFeatureRequest(), unchecked):
            values = [feature[index] if index >= 0 else None for index in columns]
            name, raster = (None if value == NULL else field_text(value) for value in values)
            if name is None and self._column == "zone":
                name = str(feature.id())
            geometry = feature.geometry()
            geometry.convertToStraightSegment()
            self._rows.append((geometry, [name, raster]))

    def shapes(self, crs: QgsCoordinateReferenceSystem) -> list[QgsGeometry]:
        """The shapes where QGIS draws them on a raster in `crs`. A layer with no CRS is drawn in the project's."""
        project = self._context.project().crs() if self._context.project() else QgsCoordinateReferenceSystem()
        source, target = (one if one.isValid() else project for one in (self._crs, crs))
        transform = QgsCoordinateTransform(source, target, self._context.transformContext())
        shapes = []
        for geometry, _ in self._rows:
            shapes.append(QgsGeometry())
            with suppress(QgsCsException):
                moved = QgsGeometry(geometry)
                moved.transform(transform)
                shapes[-1] = moved
        return shapes

    def save(self, path: Path, systems: Sequence[QgsCoordinateReferenceSystem]) -> Vector:
        """One copy for each different CRS among `systems`, which are those of the job's rasters."""
        layers = [systems.index(crs) for crs in systems]
        columns = fields({self._column: str, "source": str})
        for index in sorted(set(layers)):
            features = [QgsFeature(columns) for _ in self._rows]
            for feature, shape, (_, values) in zip(features, self.shapes(systems[index]), self._rows, strict=True):
                feature.setGeometry(shape)
                feature.setAttributes(values)
            write(path, f"crs{index}", Qgis.WkbType.Unknown, columns, features, systems[index], self._context)
        return Vector(str(path), per_raster=tuple(f"crs{index}" for index in layers))


def write(
    path: Path,
    name: str,
    kind: Qgis.WkbType,
    columns: QgsFields,
    features: list[QgsFeature],
    crs: QgsCoordinateReferenceSystem,
    context: QgsProcessingContext,
) -> str:
    """Add a layer to a GeoPackage, and give its source."""
    options = QgsVectorFileWriter.SaveVectorOptions()
    options.layerName = name
    if path.exists():
        options.actionOnExistingFile = QgsVectorFileWriter.ActionOnExistingFile.CreateOrOverwriteLayer
    writer = QgsVectorFileWriter.create(str(path), columns, kind, crs, context.transformContext(), options)
    if writer.errorMessage() or not writer.addFeatures(features):
        raise OutputError(f"Can't write {path}: {writer.errorMessage()}")
    return f"{path}|layername={name}"


class Snapshot:
    """A layer of any size with all its fields, in `crs`. It stays good when the layer is removed."""

    def __init__(
        self,
        source: QgsProcessingFeatureSource,
        crs: QgsCoordinateReferenceSystem,
        context: QgsProcessingContext,
        condition: str = "",
    ) -> None:
        self._fields, self._context = source.fields(), context.transformContext()
        self._crs = crs if crs.isValid() else source.sourceCrs()
        request = QgsFeatureRequest().setDestinationCrs(self._crs, self._context)
        if condition:
            request.setFilterExpression(condition)
        self._features = source.getFeatures(request, Qgis.ProcessingFeatureSourceFlag.SkipGeometryValidityChecks)

    def save(self, path: Path) -> Vector:
        """Only once."""
        options, kind = QgsVectorFileWriter.SaveVectorOptions(), Qgis.WkbType.Unknown
        options.layerOptions = [f"FID={ROW_FIELD}", "SPATIAL_INDEX=NO"]
        writer = QgsVectorFileWriter.create(str(path), self._fields, kind, self._crs, self._context, options)
        if writer.errorMessage() or not _copy(self._features, writer, self._fields, self._fields, kind, False):
            raise OutputError(f"Can't write the temporary file {path}: {writer.errorMessage()}")
        return Vector(str(path))


def shapes(
    vector: Vector, condition: str = "true", crs: QgsCoordinateReferenceSystem | None = None
) -> list[QgsGeometry]:
    """Of a file that a `Snapshot` wrote."""
    layer, request = opened(vector.path), QgsFeatureRequest().setFilterExpression(condition)
    request.setDestinationCrs(crs or layer.crs(), layer.transformContext())
    return [feature.geometry() for feature in layer.getFeatures(request)]


def crs_of(path: str) -> QgsCoordinateReferenceSystem:
    return opened(path).crs()


def opened(path: str, name: str = "results") -> QgsVectorLayer:
    options = QgsVectorLayer.LayerOptions(loadDefaultStyle=False)
    options.skipCrsValidation = True
    return QgsVectorLayer(path, name, "ogr", options)


class Results:
    """The engine's features, on their way to another CRS."""

    def __init__(
        self,
        path: str,
        source: QgsCoordinateReferenceSystem,
        target: QgsCoordinateReferenceSystem,
        context: QgsProcessingContext,
    ) -> None:
        self._layer = opened(path)
        self._transform = QgsCoordinateTransform(source, target, context.transformContext())
        self.geometry = self._layer.wkbType()
        # The first is the GeoPackage's own `fid`.
        self.fields = QgsFields(list(self._layer.fields())[1:])
        try:
            if self._layer.hasFeatures() == Qgis.FeatureAvailability.FeaturesAvailable:
                self._transform.transformBoundingBox(self._layer.extent())
        except QgsCsException as error:
            raise ImageryError("The raster lies outside what the output CRS can show. Choose another CRS.") from error

    def copy_to(self, sink: QgsFeatureSink, is_csv: bool) -> bool:
        features = self._layer.getFeatures(QgsFeatureRequest().setCoordinateTransform(self._transform))
        return _copy(features, sink, self._layer.fields(), self.fields, self.geometry, is_csv)


def _copy(
    features: QgsFeatureIterator,
    sink: QgsFeatureSink,
    source: QgsFields,
    columns: QgsFields,
    geometry: Qgis.WkbType,
    is_csv: bool,
) -> bool:
    """With no Python for each feature."""
    mapping = QgsRemappingSinkDefinition()
    mapping.setDestinationFields(columns)
    mapping.setDestinationWkbType(geometry)
    for field in columns:
        value = QgsProperty.fromField(field.name())
        if is_csv and field.type() == FIELD_TYPES[str]:
            column, pattern = QgsExpression.quotedColumnRef(field.name()), QgsExpression.quotedString(FORMULA)
            value = QgsProperty.fromExpression(f"if(regexp_match({column}, {pattern}), char(39) || {column}, {column})")
        mapping.addMappedField(field.name(), value)
    scope = QgsExpressionContext()
    scope.setFields(source)
    proxy = QgsRemappingProxyFeatureSink(mapping, sink)
    proxy.setExpressionContext(scope)
    return proxy.addFeatures(features, QgsFeatureSink.Flag.FastInsert)
