"""A random forest on single pixels: IMAGE LABELS.npy OTHER_IMAGE RESULT.npy"""

import sys

import numpy as np
import rasterio
from sklearn.ensemble import RandomForestClassifier

with rasterio.open(sys.argv[1]) as known, rasterio.open(sys.argv[3]) as other:
    forest = RandomForestClassifier(50, min_samples_leaf=10, max_samples=0.3, n_jobs=-1, random_state=0)
    forest.fit(known.read().reshape(known.count, -1).T, np.load(sys.argv[2]).ravel())
    np.save(sys.argv[4], forest.predict(other.read().reshape(other.count, -1).T).reshape(other.shape))
