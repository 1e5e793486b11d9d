"""Setting up, repairing and removing the engine, and the packages that users install."""

import json
import os
import socket
import subprocess
import zipfile

import painting
import pytest
from layers import raster_layer, run
from qgis.core import QgsNetworkAccessManager, QgsProcessingException
from qgis.PyQt.QtNetwork import QNetworkProxy

from orthoscout.bridge import environment, install
from orthoscout.tools import package
from orthoscout.tools.places import ROOT


@pytest.fixture
def raster(tmp_path):
    return raster_layer(tmp_path / "scene.tif", painting.scene(2, 450, 450)[0])


@pytest.fixture
def home(model, tmp_path, monkeypatch):
    monkeypatch.setenv("ORTHOSCOUT_HOME", str(tmp_path / "мой дом"))
    return tmp_path / "мой дом"


@pytest.fixture
def proxy():
    """QGIS's proxy, with a password. It listens on loopback, and answers nothing."""
    manager = QgsNetworkAccessManager.instance()
    before = QNetworkProxy(manager.fallbackProxy())
    with socket.create_server(("127.0.0.1", 0)) as listener:
        chosen = QNetworkProxy(QNetworkProxy.ProxyType.HttpProxy, *listener.getsockname(), "me", "hunter2")
        yield listener, lambda: manager.setFallbackProxyAndExcludes(chosen, [], [])
    manager.setFallbackProxyAndExcludes(before, [], [])


def test_missing_engine_says_how_to_set_it_up(model, raster, home):
    with pytest.raises(QgsProcessingException, match=r"^Orthoscout's engine isn't set up.*Set up engine"):
        run("detect", INPUT=raster, MODEL=model, OUTPUT="memory:")


def test_a_half_made_engine_is_rebuilt_then_repaired_offline_and_removed(model, raster, home, proxy, tmp_path):
    (home / "engine" / "bin").mkdir(parents=True)
    (home / "engine" / "bin" / "python").touch()
    (home / "models").mkdir()
    run("setupengine", INDEX_ONLY=True)
    assert not list(home.glob("engine/lib/*/site-packages/torch"))
    run("setupengine", ACTION="download-wheels", INDEX_ONLY=True, WHEELS=str(tmp_path / "my wheels"))

    listener, use_proxy = proxy
    use_proxy()
    run("setupengine", ACTION="repair", WHEELS=str(tmp_path / "my wheels"))
    assert run("detect", INPUT=raster, MODEL=model, OUTPUT="memory:")["COUNT"] == 25
    listener.setblocking(False)
    with pytest.raises(BlockingIOError):
        listener.accept()
    diagnostics = run("diagnostics")["OUTPUT"]
    assert "Proxy: set" in diagnostics and "Device: " in diagnostics
    assert not [secret for secret in ("hunter2", "127.0.0.1", str(tmp_path)) if secret in diagnostics]

    run("setupengine", ACTION="remove")
    assert not install.installed() and (home / "models").exists() and not (home / "engine").exists()


def test_downloads_go_through_qgiss_proxy_and_its_password_stays_out_of_errors(home, proxy, monkeypatch):
    listener, use_proxy = proxy
    use_proxy()
    for name, value in {
        "PIP_INDEX_URL": "https://index.invalid/",
        "PIP_RETRIES": "0",
        "PIP_DEFAULT_TIMEOUT": "1",
    }.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    for name in ("PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS", "no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(QgsProcessingException, match="Setting up the engine failed") as error:
        run("setupengine")
    listener.settimeout(1)
    request = listener.accept()[0].recv(4096)
    assert request.startswith(b"CONNECT index.invalid:443") and b"bWU6aHVudGVyMg==" in request
    assert "hunter2" not in str(error.value)


def test_the_zip_meets_the_repositorys_rules(tmp_path):
    archive = package.build(tmp_path)
    names = zipfile.ZipFile(archive).namelist()
    assert archive.stat().st_size < 25e6 and {name.split("/")[0] for name in names} == {"orthoscout"}
    assert {"orthoscout/metadata.txt", "orthoscout/LICENSE"} <= set(names)
    assert not [name for name in names if name.endswith((".pyc", ".so", ".exe", ".sh"))]


def test_the_wheel_detects_outside_the_checkout(raster, tmp_path):
    site = tmp_path / "site"
    install.Installer(True).run_uv("pip", "install", "--no-deps", "--python", install.python(), "--target", site, ROOT)
    command = [site / "bin" / "orthoscout", "detect", raster.source(), "-m", "urban-trees", "-o", "found.gpkg"]
    output = subprocess.check_output(command, cwd=tmp_path, env=environment.clean({"PYTHONPATH": str(site)}))
    assert json.loads(output)["classes"] == ["tree"] and (tmp_path / "found.gpkg").exists()
