"""In QGIS's Python, in the demo's folder: save its layers as a project and as a picture."""

import sys
from pathlib import Path

from qgis.core import (
    QgsApplication,
    QgsFillSymbol,
    QgsMapRendererSequentialJob,
    QgsMapSettings,
    QgsProject,
    QgsRasterLayer,
    QgsReferencedRectangle,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QSize

from ..ui import styles

WIDTH_PX = 1400


def main(credit: str) -> None:
    imagery = QgsRasterLayer(str(Path("imagery.tif").absolute()), "Imagery")
    names = {"trees": "Detected trees", "drawn": "Drawn trees", "labelled": "Fully labelled area"}
    found, drawn, area = (QgsVectorLayer(str(Path(f"{file}.gpkg").absolute()), name) for file, name in names.items())
    styles.by_class(found, ["tree"])
    for layer, line in ((drawn, "solid"), (area, "dash")):
        outline = {"color": "0,0,0,0", "outline_color": "white", "outline_width": "0.4", "outline_style": line}
        layer.renderer().setSymbol(QgsFillSymbol.createSimple(outline))
    layers = [found, drawn, area, imagery]

    project = QgsProject.instance()
    project.setCrs(imagery.crs())
    project.setTitle(credit)
    project.addMapLayers(layers)
    project.viewSettings().setDefaultViewExtent(QgsReferencedRectangle(imagery.extent(), imagery.crs()))

    settings = QgsMapSettings()
    settings.setLayers(layers)
    settings.setDestinationCrs(imagery.crs())
    settings.setExtent(imagery.extent())
    settings.setOutputSize(QSize(WIDTH_PX, WIDTH_PX * imagery.height() // imagery.width()))
    job = QgsMapRendererSequentialJob(settings)
    job.start()
    job.waitForFinished()
    if not (project.write(str(Path("demo.qgz").absolute())) and job.renderedImage().save("map.png")):
        sys.exit(f"Can't write the project or the map in {Path.cwd()}.")


if __name__ == "__main__":
    application = QgsApplication([], False)
    application.initQgis()
    main(sys.argv[1])
    application.exitQgis()
