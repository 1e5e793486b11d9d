"""In QGIS's Python: the seconds to load the plugin, and to detect on several 2000 px views."""

import json
import sys
import time

import qgis.utils
from qgis.core import QgsApplication, QgsRasterLayer

application = QgsApplication([], True)
application.initQgis()
sys.path.append(application.qgisSettingsDirPath() + "python/plugins")

import processing  # noqa: E402

processing.core.Processing.Processing.initialize()
started = time.perf_counter()
plugin = __import__("orthoscout").classFactory(qgis.utils.iface)
plugin.initProcessing()
seconds = {"load": time.perf_counter() - started, "views": []}

layer = QgsRasterLayer(sys.argv[1])
for west in range(500_000, 506_000, 1100):
    started = time.perf_counter()
    extent = f"{west},{west + 1000},3998800,3999800"
    processing.run("orthoscout:detect", {"INPUT": layer, "MODEL": sys.argv[2], "EXTENT": extent, "OUTPUT": "memory:"})
    seconds["views"].append(time.perf_counter() - started)
plugin.unload()
print(json.dumps(seconds))
