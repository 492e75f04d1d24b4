"""Make small weights for a model library, and call that library directly on a plane.

Usage: python libraries.py LIBRARY FOLDER. It runs in the library's environment and uses nothing of ours.
It reads FOLDER/plane.npy (nucleus, membrane) and writes FOLDER/weights and FOLDER/direct.npz.
"""

import sys
from pathlib import Path

import numpy as np

LOOSE = {"flow_threshold": 0, "cellprob_threshold": -100, "min_size": 3}  # random weights then find things


def cellpose3(plane, weights):
    import torch
    from cellpose.models import CellposeModel

    torch.manual_seed(0)
    net = CellposeModel(pretrained_model=False, model_type=None, mkldnn=False).net.train()
    with torch.no_grad():
        for _ in range(12):  # settles the batch norms, without which the output is flat
            net(torch.from_numpy(plane[None]))
        net.output[-1].weight *= 10
    net.save_model(weights)
    model = CellposeModel(pretrained_model=str(weights))
    options = {"channel_axis": 0, "diameter": 30, "max_size_fraction": 1, **LOOSE}
    return {
        "cells": model.eval(plane.copy(), channels=[2, 1], **options)[0],
        "nuclei": model.eval(plane.copy(), channels=[1, 0], **options)[0],
    }


def cellpose4(plane, weights):
    import torch
    from cellpose.models import CellposeModel
    from cellpose.vit import CPSAM

    torch.manual_seed(0)
    net = CPSAM()
    net.out.weight.data *= 10
    torch.save(net.state_dict(), weights)
    del net
    model = CellposeModel(pretrained_model=str(weights), use_bfloat16=False)
    return {"cells": model.eval(plane[::-1].copy(), channel_axis=0, max_size_fraction=1, **LOOSE)[0]}


def instanseg(plane, weights):
    import torch
    from instanseg import InstanSeg
    from instanseg.utils.loss.instanseg_loss import InstanSeg_Torchscript, ProbabilityNet
    from instanseg.utils.models.InstanSeg_UNet import InstanSeg_UNet

    torch.manual_seed(0)
    net = InstanSeg_UNet(in_channels=2, layers=[16, 8, 8], out_channels=[[2, 2, 1], [2, 2, 1]], norm="BATCH")
    with torch.no_grad():
        for _ in range(30):
            net(torch.from_numpy(plane[None]))
    net.pixel_classifier = ProbabilityNet(4)
    net.pixel_classifier.fc3.bias.data += 1
    loose = {"seed_threshold": 0.5, "fg_threshold": 0.3, "window_size": 8, "overlap_threshold": 0.9}
    module = InstanSeg_Torchscript(net, True, 0.5, backbone_dim_in=2, params=loose)
    torch.jit.script(module).save(weights)
    model = InstanSeg(torch.jit.load(weights), device="cpu", verbosity=0)
    nuclei, cells = model.eval_small_image(plane, 0.5, return_image_tensor=False)[0].numpy()
    return {"cells": cells, "nuclei": nuclei}


def stardist(plane, weights):
    import keras
    from csbdeep.utils import normalize
    from stardist.models import Config2D, StarDist2D

    keras.utils.set_random_seed(0)
    model = StarDist2D(Config2D(n_rays=8, unet_n_depth=1, unet_n_filter_base=4), weights.name, weights.parent)
    model.keras_model.get_layer("dist").bias.assign(np.full(8, 5.0))
    model.keras_model.save_weights(weights / "best.weights.h5")
    return {"nuclei": model.predict_instances(normalize(plane[0], 1, 99.8), prob_thresh=0.45)[0]}


def mesmer(plane, weights):
    from deepcell.applications import Mesmer
    from tensorflow import keras

    # Four heads, as in Mesmer: the inner distance and three pixel classes, of cells and then of nuclei.
    image = keras.Input((256, 256, 2))
    smooth = keras.layers.AveragePooling2D(9, 1, "same")(image)
    heads = [keras.layers.Conv2D(count, 1, use_bias=False) for count in (1, 3, 1, 3)]
    network = keras.Model(image, [head(smooth) for head in heads])
    for head, channel in zip(heads, (1, 1, 0, 0), strict=True):
        head.set_weights([np.ones(head.kernel.shape) * np.eye(2)[channel][:, None]])
    network.save(weights)
    found = Mesmer(model=network).predict(np.moveaxis(plane, 0, -1)[None], image_mpp=0.5, compartment="both")
    return {"cells": found[0, ..., 0], "nuclei": found[0, ..., 1]}


def bioimageio(plane, weights):
    import onnx
    from bioimageio.core import predict
    from scipy import ndimage

    weights.mkdir()
    graph = "blur (float[n,1,h,w] x) => (float[n,1,h,w] y) "
    graph += "{y = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>(x)}"
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 15]> {graph}'), weights / "m.onnx")
    np.save(weights / "test.npy", plane[None, 1:])
    (weights / "README.md").write_text("# Validation\n")
    (weights / "rdf.yaml").write_text(PACKAGE)
    found = predict(model=weights / "rdf.yaml", inputs=plane[None, 1:]).members["map"].data.to_numpy()
    return {"cells": ndimage.label(found[0, 0] > 0.5)[0]}


PACKAGE = """
type: model
format_version: 0.5.3
name: a small blur
description: for checks
authors: [{name: cellweave}]
cite: [{text: none, url: "https://example.com"}]
license: MIT
documentation: README.md
inputs:
  - id: raw
    axes:
      - type: batch
      - {type: channel, channel_names: [stain]}
      - {type: space, id: y, size: {min: 32, step: 16}, scale: 0.5, unit: micrometer}
      - {type: space, id: x, size: {min: 32, step: 16}, scale: 0.5, unit: micrometer}
    test_tensor: {source: test.npy}
    preprocessing: [{id: scale_range, kwargs: {axes: [y, x], min_percentile: 5, max_percentile: 95}}]
outputs:
  - id: map
    axes:
      - type: batch
      - {type: channel, channel_names: [foreground]}
      - {type: space, id: y, size: {tensor_id: raw, axis_id: y}, scale: 0.5, unit: micrometer}
      - {type: space, id: x, size: {tensor_id: raw, axis_id: x}, scale: 0.5, unit: micrometer}
    test_tensor: {source: test.npy}
weights:
  onnx: {source: m.onnx, opset_version: 15}
"""

if __name__ == "__main__":
    folder = Path(sys.argv[2])
    np.savez(
        folder / "direct.npz", **globals()[sys.argv[1]](np.load(folder / "plane.npy"), folder / "weights")
    )
