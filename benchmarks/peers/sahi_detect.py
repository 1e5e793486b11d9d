"""SAHI over a 0.5 m raster at 1 m: 512 px tiles, 12.5% overlap, no whole-image pass."""

import sys

import numpy as np
import rasterio
from sahi import AutoDetectionModel
from sahi.predict import get_sliced_prediction

with rasterio.Env(GDAL_NUM_THREADS="ALL_CPUS"), rasterio.open(sys.argv[1]) as source:
    image = np.empty((source.height // 2, source.width // 2, 3), np.uint8)
    source.read(out=image.transpose(2, 0, 1))
model = AutoDetectionModel.from_pretrained(
    "ultralytics", model_path=sys.argv[2], confidence_threshold=0.5, image_size=512, device="cpu"
)
tiles = {"slice_height": 512, "slice_width": 512, "overlap_height_ratio": 0.125, "overlap_width_ratio": 0.125}
print(len(get_sliced_prediction(image, model, **tiles, perform_standard_pred=False, verbose=0).object_prediction_list))
