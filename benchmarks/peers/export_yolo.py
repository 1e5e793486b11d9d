"""YOLO11n for one class, for ONNX Runtime and OpenVINO. Its weights are untrained, which spares it all merging."""

import json
from pathlib import Path

import onnx
import openvino
from ultralytics import YOLO
from ultralytics.nn.tasks import DetectionModel

folder = Path("yolo11n_openvino_model")
if not (folder / "metadata.yaml").exists():
    model = YOLO("yolo11n.yaml")
    arguments = model.model.args
    model.model = DetectionModel("yolo11n.yaml", nc=1, verbose=False)
    model.model.args, model.model.task = arguments, "detect"
    exported = model.export(format="onnx", imgsz=512)
    folder.mkdir(exist_ok=True)
    openvino.save_model(openvino.convert_model(exported), folder / "yolo11n.xml")
    metadata = {item.key: item.value for item in onnx.load(exported).metadata_props}
    (folder / "metadata.yaml").write_text(json.dumps(metadata))
