"""What a bug report needs from QGIS's side. It names no path, address or setting's value."""

import configparser
import platform

from osgeo import gdal
from qgis.core import Qgis
from qgis.PyQt.QtCore import QT_VERSION_STR

from . import install, network
from .environment import PLUGIN


def lines() -> list[str]:
    metadata = configparser.ConfigParser()
    metadata.read(PLUGIN / "metadata.txt", encoding="utf-8")
    return [
        f"Orthoscout {metadata['general']['version']}",
        f"QGIS {Qgis.version()}, Qt {QT_VERSION_STR}, GDAL {gdal.__version__}, Python {platform.python_version()}",
        f"System: {platform.system()} {platform.release()}, {platform.machine()}",
        f"Proxy: {'set' if network.proxy_variables() else 'none'}",
        f"Engine parts: {', '.join(sorted(install.installed())) or 'none'}",
    ]
