"""Ultralytics's own ONNX exports, and its own predictions from each on tile.png.

The weights are random, but set so that scores and boxes vary over the tile as a trained model's do.
"""

import shutil

import cv2
import numpy as np
import torch
from ultralytics import YOLO

SIDE = 320
CASES = {
    "boxes": ("yolo11n", {}),
    "symbolic": ("yolo11n", {"dynamic": True}),
    "nms-inside": ("yolo11n", {"nms": True, "batch": 2}),
    "end-to-end": ("yolo26n", {"nms": False}),
    "oriented": ("yolo11n-obb", {}),
    "end-to-end-oriented": ("yolo26n-obb", {"nms": False}),
    "instances": ("yolo11n-seg", {}),
    "semantic": ("yolo26n-sem", {}),
}
tile = cv2.imread("tile.png")
image = torch.from_numpy(tile[..., ::-1].copy()).permute(2, 0, 1)[None] / 255


@torch.no_grad()
def enliven(network, small):
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
    head = network.model[-1]
    for prefix in ("", "one2one_"):
        for branch in getattr(head, f"{prefix}cv3", ()):
            branch[-1].weight.normal_(0, 0.12)
            branch[-1].bias.fill_(-4)
        for branch in getattr(head, f"{prefix}cv2", ()):
            bins = len(branch[-1].bias) // 4
            branch[-1].bias[:] = (-(3 if small else 0.6) * torch.arange(bins)).repeat(4) if bins > 1 else 1.5
    network.train()(image.repeat(2, 1, 1, 1))
    network.eval()


for name, (kind, settings) in CASES.items():
    torch.manual_seed(0)
    model = YOLO(f"{kind}.yaml")
    arguments = model.model.args
    model.model = type(model.model)(f"{kind}.yaml", nc=3, verbose=False)
    model.model.args, model.model.task = arguments, model.task
    model.model.names = {0: "background" if name == "semantic" else "ship", 1: "car, parked", 2: "Öltank"}
    # Ultralytics compares oriented boxes as Gaussians, which agrees with their true overlap only away from the limit.
    enliven(model.model, small=name == "oriented")
    shutil.move(model.export(format="onnx", imgsz=SIDE, simplify=False, **settings), f"{name}.onnx")
    result = YOLO(f"{name}.onnx", task=model.task)([tile] * settings.get("batch", 1), imgsz=SIDE, verbose=False)[0]
    if name == "semantic":
        np.savez(name, classes=result.semantic_mask.data.numpy())
        continue
    found = result.boxes if result.obb is None else result.obb
    extra = {"corners": found.xyxyxyxy.numpy()} if result.obb is not None else {"boxes": found.xyxy.numpy()}
    if result.masks is not None:
        extra["masks"] = result.masks.data.numpy()
    np.savez(name, scores=found.conf.numpy(), classes=found.cls.numpy(), **extra)
