"""Train YOLO11n until its own validation passes an AP50, and export it: DATA.yaml AP50 MINUTES

Prints the seconds, less those of validation, and the AP50. COCO's weights are used if `yolo11n.pt` lies here.
"""

import json
import os
import shutil
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path

started = time.perf_counter()

import onnx  # noqa: E402
import openvino  # noqa: E402
import torch  # noqa: E402
from ultralytics import YOLO  # noqa: E402

state = {"seconds": 0.0, "AP50": 0.0, "pretrained": Path("yolo11n.pt").exists(), "resumed": started}


def stop_the_clock(_):
    state["seconds"] += time.perf_counter() - state["resumed"]


def judge(trainer):
    state["AP50"] = max(state["AP50"], trainer.metrics["metrics/mAP50(B)"])
    trainer.stop = state["AP50"] > float(sys.argv[2]) or state["seconds"] > 60 * float(sys.argv[3])
    state["resumed"] = time.perf_counter()


with redirect_stdout(sys.stderr):
    model = YOLO("yolo11n.pt" if state["pretrained"] else "yolo11n.yaml")
    # Left alone, it keeps one core idle.
    model.add_callback("on_train_epoch_start", lambda _: torch.set_num_threads(os.cpu_count()))
    model.add_callback("on_train_epoch_end", stop_the_clock)
    model.add_callback("on_fit_epoch_end", judge)
    places = {"project": str(Path("yolo").absolute()), "exist_ok": True, "plots": False}
    model.train(data=sys.argv[1], epochs=40, imgsz=256, batch=16, nbs=16, cache="ram", device="cpu", **places)
    exported = shutil.copy(YOLO(model.trainer.best).export(format="onnx", imgsz=512), "yolo11n.onnx")
    # Its own OpenVINO export fails on this torch.
    (folder := Path("yolo11n_openvino_model")).mkdir(exist_ok=True)
    openvino.save_model(openvino.convert_model(exported), folder / "yolo11n.xml")
    (folder / "metadata.yaml").write_text(
        json.dumps({one.key: one.value for one in onnx.load(exported).metadata_props})
    )
print(json.dumps({name: state[name] for name in ("seconds", "AP50", "pretrained")}))
