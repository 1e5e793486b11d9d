"""SAHI over a 0.5 m raster at 1 m: RASTER MODEL CONFIDENCE RUNS

512 px tiles, 12.5% overlap, no whole-image pass. Saves the boxes in map units, and prints the last run's seconds.
"""

import sys
import time

import numpy as np
import rasterio
from sahi import AutoDetectionModel
from sahi.predict import get_sliced_prediction

settings = {"model_path": sys.argv[2], "confidence_threshold": float(sys.argv[3]), "image_size": 512, "device": "cpu"}
model = AutoDetectionModel.from_pretrained("ultralytics", **settings)
tiles = {"slice_height": 512, "slice_width": 512, "overlap_height_ratio": 0.125, "overlap_width_ratio": 0.125}
for _ in range(int(sys.argv[4])):
    started = time.perf_counter()
    with rasterio.Env(GDAL_NUM_THREADS="ALL_CPUS"), rasterio.open(sys.argv[1]) as source:
        image = np.empty((source.height // 2, source.width // 2, 3), np.uint8)
        source.read(out=image.transpose(2, 0, 1))
        to_map = source.transform * source.transform.scale(2)
    found = get_sliced_prediction(image, model, **tiles, perform_standard_pred=False, verbose=0).object_prediction_list
    rows = [
        (*to_map * (one.bbox.minx, one.bbox.maxy), *to_map * (one.bbox.maxx, one.bbox.miny), one.score.value)
        for one in found
    ]
    np.save("sahi.npy", np.reshape(rows, (-1, 5)))
    del image
print(time.perf_counter() - started)
