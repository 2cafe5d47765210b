"""The data that the speed benchmarks run on. Each frame has the target `y` and the subset `site`."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.ndimage import affine_transform
from sklearn.datasets import load_digits

SHARED = Path(__file__).resolve().parents[3] / "shared" / "data"
FASHION = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist
SUBSET = {"canada_fires": "image", "spam": "predefined_set", "aztrees": "region3", "vowel": "predefined_set"}
NOT_FEATURES = ["y", "image", "predefined_set", "speaker", "xcoord", "ycoord", "region3", "region4", "polygon"]


def paper(name):
    """One of the SOAK paper's data sets."""
    frame = pd.read_csv(SHARED / f"{name}.csv")
    return frame.drop(columns=NOT_FEATURES, errors="ignore").assign(y=frame.y, site=frame[SUBSET[name]])


def simulated(n, p, subsets=3, classify=False):
    """Correlated normal features, of which at most 15 matter."""
    rng = np.random.default_rng(n + p)
    X = rng.normal(size=(n, p)) + 0.5 * rng.normal(size=(n, 1))
    y = X[:, :15] @ rng.normal(size=min(p, 15)) + np.sin(2 * X[:, 0]) + 2 * rng.normal(size=n)
    return pd.DataFrame(X).add_prefix("x").assign(y=y > 0 if classify else y, site=rng.integers(subsets, size=n))


def with_categories(n, categories, subsets=3):
    """Five numbers, and one feature of labels that each shift the target."""
    rng, data = np.random.default_rng(categories), simulated(n, 5, subsets)
    label = rng.permutation(n) % categories
    return data.assign(label=[f"level {i}" for i in label], y=data.y + rng.normal(size=categories)[label])


def with_classes(n, classes, subsets=2, p=10):
    """Classes of equal size, as normal clouds that overlap."""
    rng, label = np.random.default_rng(classes), np.arange(n) % classes
    X = rng.normal(size=(classes, p))[label] + rng.normal(size=(n, p))
    return (
        pd.DataFrame(X).add_prefix("x").assign(y=[f"class {i}" for i in label], site=np.arange(n) // classes % subsets)
    )


def penguins():
    """The README's 333 birds."""
    from plotnine.data import penguins

    birds = penguins.dropna().drop(columns=["island", "year"])
    return birds.rename(columns={"body_mass_g": "y", "species": "site"})


def diamonds(n, subsets):
    """The log price of real stones, from six numbers and three grades, dealt into subsets at random."""
    from plotnine.data import diamonds

    stones = diamonds.sample(n, random_state=0).reset_index(drop=True)
    site = np.random.default_rng(0).integers(subsets, size=n)
    return stones.assign(y=np.log(stones.price), site=site).drop(columns="price")


def digit_images(n=9000, side=16):
    """scikit-learn's digits, each drawn several times, enlarged, with a random slant, shift and grain.

    The two subsets have four fifths and one fifth of the rows, like the postal digits of the SOAK paper.
    """
    rng, digits = np.random.default_rng(0), load_digits()
    drawn, images = rng.integers(len(digits.images), size=n), []
    for original in digits.images[drawn] / 16:
        warp = (np.eye(2) + rng.normal(0, 0.08, (2, 2))) * 8 / side
        offset = 3.5 - warp @ np.full(2, (side - 1) / 2) + rng.normal(0, 0.25, 2)
        images.append(affine_transform(original, warp, offset, (side, side), order=1, mode="grid-constant").ravel())
    pixels = (np.array(images) * 1.5 - 0.2 + rng.normal(0, 0.08, (n, side * side))).clip(0, 1)
    return pd.DataFrame(pixels).add_prefix("x").assign(y=digits.target[drawn], site=np.arange(n) >= 0.8 * n)


def fashion():
    """Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017): 70,000 x 784 in ten classes, with its own split as subsets."""

    def read(name, header):
        return np.frombuffer(gzip.decompress((FASHION / f"{name}-ubyte.gz").read_bytes()), np.uint8, offset=header)

    def part(name):
        pixels = pd.DataFrame(read(f"{name}-images-idx3", 16).reshape(-1, 784)).add_prefix("x")
        return pixels.assign(y=read(f"{name}-labels-idx1", 8), site=name)

    return pd.concat([part("train"), part("t10k")], ignore_index=True)


def cohort(n):
    """Patients with about three visits each, over six years, with labels, gaps, skew and a yes-or-no outcome."""
    rng = np.random.default_rng(n)
    patient = rng.integers(n // 3, size=n)
    tests = pd.DataFrame(rng.lognormal(size=(n, 8))).add_prefix("test")
    ward, age = rng.integers(6, size=n), rng.normal(60, 12, n // 3)[patient]
    risk = np.log(tests.test0 * tests.test1) + (age - 60) / 12 + ward % 2 - 1.3 + rng.logistic(size=n)
    return tests.assign(
        test2=tests.test2.mask(rng.random(n) < 0.15),
        age=age,
        ward=np.array(list("ABCDEF"))[ward],
        patient=[f"P{i}" for i in patient],
        year=2015 + patient % 6,
        died=np.where(risk > 0, "yes", "no"),
    )
