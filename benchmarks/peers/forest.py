"""A random forest on single pixels. `fit IMAGE LABELS.npy` saves it here, and `predict IMAGE RESULT.npy` uses that."""

import sys

import joblib
import numpy as np
import rasterio
from sklearn.ensemble import RandomForestClassifier

with rasterio.open(sys.argv[2]) as source:
    pixels, shape = source.read().reshape(source.count, -1).T, source.shape
if sys.argv[1] == "fit":
    labels = np.load(sys.argv[3]).ravel()
    forest = RandomForestClassifier(
        50, min_samples_leaf=10, max_samples=min(0.3, 3e5 / len(labels)), n_jobs=-1, random_state=0
    )
    joblib.dump(forest.fit(pixels[labels >= 0], labels[labels >= 0]), "forest.joblib")
else:
    forest = joblib.load("forest.joblib")
    parts = [forest.predict(part) for part in np.array_split(pixels, len(pixels) // 2**20 + 1)]
    np.save(sys.argv[3], np.concatenate(parts).reshape(shape) > 0)
