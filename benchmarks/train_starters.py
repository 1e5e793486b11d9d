"""Train the starter models on the open data, and save them inside the plugin: `./run starters [NAME...]`."""

import sys
from dataclasses import replace
from pathlib import Path

import openvino
import safetensors.torch

from ..engine import api
from ..models import card as model_file
from ..models import graph
from ..tools.places import DATA
from . import cover, open_data
from .harness import WORK

#: West, south, east and north of North Dakota, with a margin of some 100 km.
NORTH_DAKOTA = (-105.4, 45.0, -95.3, 49.9)


def wind_turbines(model: Path) -> dict[str, object]:
    api.train_detector(dataset=open_data.turbines(), pixel_size=open_data.TURBINE_PIXEL_M, minutes=3, **_into(model))
    return {
        "title": "wind-turbines: boxes on 1 m aerial colour imagery",
        "description": "Trained on NAIP aerial imagery of Iowa farmland (2017, 1 m, RGB), with Southern California "
        "suburbs (2020) as negatives. A box takes in the turbine and its shadow. Scored on scenes that it never saw.",
        "credit": "Turbine labels: Luke Borkowski. Suburbs: Ventura et al. 2024, Cal Poly. Imagery: USDA NAIP.",
        "licence": "MIT (turbines) and CC BY 4.0 (suburbs)",
        "scores": open_data.turbine_scores(model, model_file.read(model).threshold),
    }


def urban_trees(model: Path) -> dict[str, object]:
    api.train_detector(
        dataset=DATA / "trees" / "train", classes="tree=object", optional_bands="nir", minutes=10, **_into(model)
    )
    return {
        "title": "urban-trees: points on 0.6 m aerial imagery, with or without near-infrared",
        "description": "Trained on NAIP aerial imagery of Southern California cities (2020, 0.6 m, RGB and "
        "near-infrared). Scored on the data set's validation tiles, matched one to one within 6 m.",
        "credit": "Tree labels: Ventura et al. 2024, Cal Poly. Imagery: USDA NAIP.",
        "licence": "CC BY 4.0",
        "scores": open_data.tree_scores(model),
    }


def wheat(model: Path) -> dict[str, object]:
    images, labels = ([kind(split) for split in ("train_a", "train_b")] for kind in (cover.landsat, cover.cdl))
    api.train_segmenter(
        images, label_raster=labels, classes=cover.WHEAT, architecture="unet", minutes=7, **_into(model)
    )
    scores = cover.score(cover.mapped(model, cover.landsat("val")), cover.wheat("val"))
    return {
        "title": "wheat: spring wheat of one date only, North Dakota on 2015-09-02",
        "description": "It knows one date of one place: ripe or harvested spring wheat in North Dakota, in Landsat 8 "
        "reflectance of 2015-09-02 (30 m). It was scored on other ground of that date.",
        "credit": "Ziheng Sun, Ag-Net. Imagery: USGS Landsat 8. Labels: USDA NASS Cropland Data Layer.",
        "licence": "MIT",
        "place": NORTH_DAKOTA,
        "season": ("08-12", "09-23"),
        "scores": {name.lower(): float(value) for name, value in scores.items()},
    }


def _into(model: Path) -> dict[str, object]:
    return {"output": model, "report": model.with_suffix(".html"), "overwrite": True}


def save_in_16_bits(source: Path, target: Path, **facts: object) -> None:
    """Only the filters, which are nearly all of the size. A variance could vanish in 16 bits."""
    weights = safetensors.torch.load(model_file.member(source, model_file.WEIGHTS))
    halved = safetensors.torch.save(
        {name: value.half() if value.ndim > 1 else value for name, value in weights.items()}
    )
    compiled = openvino.Core().read_model(
        *(model_file.member(source, name) for name in (model_file.GRAPH, model_file.GRAPH_WEIGHTS))
    )
    target.parent.mkdir(exist_ok=True)
    model_file.write(
        target,
        replace(model_file.read(source), **facts),
        {model_file.WEIGHTS: halved, **graph.members(compiled, half=True)},
    )


if __name__ == "__main__":
    recipes = {recipe.__name__.replace("_", "-"): recipe for recipe in (wind_turbines, urban_trees, wheat)}
    for name in sys.argv[1:] or recipes:
        trained = WORK / f"{name}{model_file.SUFFIX}"
        facts = recipes[name](trained)
        save_in_16_bits(trained, model_file.STARTERS / trained.name, **facts)
        print(name, facts["scores"], flush=True)
