"""The frozen probe: a logistic regression on a pretrained network's features of the whole frame, and its mirror."""

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from faa.data.images import Images
from faa.data.loading import Data
from faa.devices import pick_device
from faa.evaluation.metrics import Scores, score
from faa.models.architecture import Architecture

DINOV2 = "vit_small_patch14_dinov2.lvd142m"


def probe(data: Data, model: str, side: int) -> Scores:
    device = pick_device()
    architecture = Architecture(model=model, pretrained=True, classes=0, channels=3, image_size=side)
    backbone = architecture.build(to_train=True).to(device).eval()

    @torch.no_grad()
    def features(images: Images, mirrored: bool = False) -> np.ndarray:
        batches = []
        for start in range(0, len(images), 64):
            pixels = F.interpolate(images[start : start + 64].tensors(device)[0], side, mode="bicubic", antialias=True)
            pixels = (pixels.flip(3) if mirrored else pixels).sub(backbone.mean).div(backbone.std)
            with torch.autocast(device.type, torch.bfloat16, enabled=architecture.uses_bfloat16(device)):
                batches.append(backbone.network(pixels).float().cpu())
        return torch.cat(batches).numpy()

    head = make_pipeline(StandardScaler(), LogisticRegression(C=0.01, class_weight="balanced", max_iter=1000))
    head.fit(features(data.train), data.train.labels)
    logits = sum(head.decision_function(features(data.test, mirrored)) for mirrored in (False, True))
    return score(data.test.labels, logits.argmax(1), data.counts)
