"""How many tiles and objects Ultralytics loads: DATA.yaml TASK"""

import sys

from ultralytics.data.dataset import YOLODataset
from ultralytics.data.utils import check_det_dataset

data = check_det_dataset(sys.argv[1], autodownload=False)
parts = [YOLODataset(img_path=data[split], data=data, task=sys.argv[2], augment=False) for split in ("train", "val")]
print(f"{sum(map(len, parts))} tiles, {sum(len(item['cls']) for part in parts for item in part)} objects")
