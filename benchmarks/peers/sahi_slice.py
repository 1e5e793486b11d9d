"""SAHI's slice_coco with the published tiling: FOLDER OUTPUT"""

import sys

from sahi.slicing import slice_coco

tiles = {"slice_height": 512, "slice_width": 512, "overlap_height_ratio": 0.125, "overlap_width_ratio": 0.125}
coco, _ = slice_coco(
    f"{sys.argv[1]}/all.json", sys.argv[1], "all", sys.argv[2], **tiles, min_area_ratio=0.3, out_ext=".jpg"
)
print(len(coco["images"]))
