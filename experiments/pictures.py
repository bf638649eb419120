"""The README's picture: a policy on the two photos that come with scikit-learn, and Case 1's accuracy along β.

python experiments/yoto_table.py --size scaled --cases case1 --arms YOTO
python experiments/pictures.py
"""

from pathlib import Path

import numpy as np
import pandas as pd
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image, ImageOps
from sklearn.datasets import load_sample_images

from faa import PolicyTransform

HERE = Path(__file__).parent
VERSIONS = 3
SIDE = 224


def draw_policy(axes: Axes) -> None:
    torch.manual_seed(4)
    transform = PolicyTransform("cifar10")
    for row, pixels in enumerate(load_sample_images().images):
        photo = ImageOps.fit(Image.fromarray(pixels), (SIDE, SIDE))
        for column in range(1 + VERSIONS):
            left = column + 0.12 * (column > 0)
            axes.imshow(transform(photo) if column else photo, extent=(left, left + 0.96, row + 0.96, row))
    axes.set(xlim=(0, VERSIONS + 1.1), ylim=(2, 0), frame_on=False, yticks=[])
    axes.set_xticks([0.48, 1.1 + VERSIONS / 2], ["Before", "After a searched policy"], size=12)
    axes.tick_params(length=0, labeltop=True, labelbottom=False)


def draw_betas(axes: Axes) -> None:
    rows = pd.read_csv(HERE / "results" / "yoto_scaled.csv").query("case == 'case1' and arm == 'YOTO'")
    means = rows.groupby("beta")[["major", "all", "minor"]].mean()
    places = -np.log10(1 - means.index.to_numpy())
    for column, label, colour in (
        ("major", "Common classes", "C0"),
        ("all", "All", "C7"),
        ("minor", "Rare classes", "C1"),
    ):
        axes.plot(places, means[column], "o-", color=colour, markersize=4)
        axes.annotate(label, (places[0], means[column].iloc[0]), (2, -15), textcoords="offset points", color=colour)
    axes.set_xticks(places[::4], [f"{beta:g}" for beta in means.index[::4]])
    axes.set(title="One model, turned after training", xlabel="β", ylabel="Accuracy, %", ylim=(20, 100))
    axes.spines[["top", "right"]].set_visible(False)


if __name__ == "__main__":
    figure = Figure(figsize=(10.5, 3.5), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=[2, 1.1])
    draw_policy(left)
    draw_betas(right)
    figure.savefig(HERE.parent / "docs" / "overview.jpg", dpi=130, pil_kwargs={"quality": 90})
