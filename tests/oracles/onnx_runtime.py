"""What ONNX Runtime alone makes of NAME.npy with NAME.onnx, going by the file's Deepness metadata."""

import json
import sys

import numpy as np
import onnxruntime

for name in sys.argv[1:]:
    session = onnxruntime.InferenceSession(f"{name}.onnx")
    meta = {key: json.loads(text) for key, text in session.get_modelmeta().custom_metadata_map.items()}
    [[output]] = session.run(None, {session.get_inputs()[0].name: np.load(f"{name}.npy")[None].astype("float32") / 255})
    names = np.array([meta["class_names"][str(number)] for number in range(len(meta["class_names"]))])
    if meta["model_type"] == "Segmentor":
        np.savez(name, names=names[(output * (output >= meta["seg_thresh"])).argmax(0)])
        continue
    scores = output[4 : 4 + len(names)]
    boxes = np.vstack([output[:2] - output[2:4] / 2, output[:2] + output[2:4] / 2]).T
    waiting, kept = np.argsort(-scores.max(0))[: np.count_nonzero(scores.max(0) >= meta["det_conf"])], []
    while len(waiting):
        kept.append(waiting[0])
        best, rest = boxes[waiting[0]], boxes[waiting]
        shared = (np.minimum(best[2:], rest[:, 2:]) - np.maximum(best[:2], rest[:, :2])).clip(0).prod(1)
        areas = (rest[:, 2:] - rest[:, :2]).prod(1)
        waiting = waiting[shared / (areas + areas[0] - shared) <= meta["det_iou_thresh"]]
    np.savez(name, boxes=boxes[kept], scores=scores.max(0)[kept], names=names[scores.argmax(0)[kept]])
