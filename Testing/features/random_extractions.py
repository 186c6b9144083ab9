"""Seeded random images, masks and parameter files, extracted by us and by pyradiomics.

For a larger sample than the tests take: python -m Testing.features.random_extractions 0 500
"""

import logging
import sys
import warnings
from functools import reduce
from operator import or_

import numpy as np
import scipy.special
from scipy import ndimage
from scipy.spatial.transform import Rotation

from RadiomicStabilityLib.features.extraction import extract_features, preprocess_image
from RadiomicStabilityLib.features.pyradiomics.reader import read_params
from RadiomicStabilityLib.features.pyradiomics.schema import INTERPOLATORS
from RadiomicStabilityLib.imaging.grid import Grid
from RadiomicStabilityLib.imaging.itk import to_itk
from RadiomicStabilityLib.imaging.volume import Mask, Volume
from Testing.helpers import requirements

FEATURES = {
    "shape": ["VoxelVolume", "MajorAxisLength", "Sphericity"],
    "firstorder": ["Mean", "Energy", "Entropy", "Minimum", "Maximum", "StandardDeviation"],
    "glcm": ["Contrast", "JointEntropy", "Idmn"],
    "glrlm": ["RunEntropy"],
    "gldm": ["DependenceVariance"],
    "glszm": ["ZonePercentage"],
    "ngtdm": ["Complexity"],
}


def choose_option(rng, *options):
    return options[rng.integers(len(options))]


def draw_image(rng, shape):
    """A synthetic textured image. Round spacings make ties in resampling."""
    in_plane = choose_option(rng, 1.0, 0.5, 0.7, 0.9765625, 2.0)
    tilt = Rotation.from_rotvec(rng.normal(0, 0.3, 3)).as_matrix()
    grid = Grid(
        shape=shape,
        spacing=(choose_option(rng, 1.0, 2.0, 2.5, 3.0, 3.27), in_plane, in_plane),
        origin=tuple(rng.uniform(-300, 300, 3).round(2).tolist()),
        direction=tuple(
            choose_option(rng, np.eye(3), np.diag([-1.0, -1, 1]), tilt).ravel().tolist()
        ),
    )
    texture = 900 * ndimage.gaussian_filter(rng.normal(size=shape), 1.2)
    voxels = texture + rng.normal(choose_option(rng, 0, 400), 15, shape)
    return Volume(
        voxels.astype(choose_option(rng, np.int16, np.int16, np.float32, np.float64)), grid
    )


def draw_case(rng, largest=90):
    """An image and three overlapping masks."""
    shape = (int(rng.integers(12, largest // 2)), *rng.integers(20, largest, 2).tolist())
    image = draw_image(rng, shape)
    center = rng.uniform(0.1, 0.9, 3) * shape
    masks = []
    for _ in range(3):
        offsets = np.indices(shape).T - center - rng.normal(0, 0.7, 3)
        masks.append(
            Mask.from_array((((offsets / rng.uniform(4, 7, 3)) ** 2).sum(-1) < 1).T, image.grid)
        )
    return image, masks


def draw_multifocal_case(rng, largest=200):
    """An image and two overlapping masks of three small foci, which lie far apart on some axes."""
    shape = tuple(rng.permutation([24, largest // 2, largest]).tolist())
    image = draw_image(rng, shape)
    fractions = rng.permuted(np.repeat([[0], [0.3], [1]], 3, axis=1), axis=0)
    margin = choose_option(rng, 0, 8)
    corners = (margin + fractions * np.subtract(shape, 7 + 2 * margin)).astype(int)
    masks = []
    for _ in range(2):
        mask_array = np.zeros(shape, bool)
        for z, y, x in corners + rng.integers(0, 2, (3, 3)):
            mask_array[z : z + 6, y : y + 6, x : x + 6] = rng.random((6, 6, 6)) < 0.9
        masks.append(Mask.from_array(mask_array, image.grid))
    return image, masks


def draw_params(rng):
    def draw_boolean(probability, **settings):
        return settings if rng.random() < probability else {}

    size = choose_option(rng, 1, 1.3, 2)
    plane = {"force2D": True, "force2Ddimension": choose_option(rng, 0, 1, 2)}
    mode, bounds = choose_option(
        rng, ("absolute", [450, -60]), ("relative", [0.05]), ("sigma", [-2, 1.5])
    )
    setting = {
        **choose_option(rng, {}, {"binWidth": 7.5}, {"binCount": 16}),
        **draw_boolean(
            0.3, normalize=True, normalizeScale=100, removeOutliers=choose_option(rng, None, 2)
        ),
        **draw_boolean(
            0.6,
            resampledPixelSpacing=[size, size, choose_option(rng, size, 0)],
            interpolator=choose_option(rng, *INTERPOLATORS, *["sitkBSpline", "sitkLinear"] * 6),
        ),
        **draw_boolean(0.3, preCrop=True),
        **draw_boolean(0.4, padDistance=choose_option(rng, 2, 3, 10)),
        # With resegmentShape off, pyradiomics cuts the shape to the resegmented box.
        **draw_boolean(0.3, resegmentRange=bounds, resegmentMode=mode, resegmentShape=True),
        **draw_boolean(0.25, **plane),
        **draw_boolean(0.2, distances=choose_option(rng, [2], [1, 2])),
        **draw_boolean(
            0.2, weightingNorm=choose_option(rng, "manhattan", "euclidean", "no_weighting")
        ),
        **draw_boolean(0.2, voxelArrayShift=1000, gldm_a=1, symmetricalGLCM=False),
    }
    levels = {"level": choose_option(rng, 1, 2), "start_level": choose_option(rng, 0, 1)}
    types = {
        "Original": {},
        "Wavelet": draw_boolean(
            0.5, wavelet=choose_option(rng, "haar", "db3", "bior1.3"), **levels
        ),
        "LoG": {"sigma": [choose_option(rng, 1, 0.8), 2.5]},
        "Square": {},
        "SquareRoot": {},
        "Logarithm": {},
        "Exponential": {},
        "Gradient": draw_boolean(0.5, gradientUseSpacing=False),
        "LBP2D": draw_boolean(
            0.5, lbp2DRadius=1.5, lbp2DMethod=choose_option(rng, "default", "ror", "var")
        ),
        "LBP3D": draw_boolean(0.5, lbp3DLevels=3, lbp3DIcosphereRadius=1.5),
    }
    selected = {
        name: types[name]
        | draw_boolean(0.3, binCount=11)
        | draw_boolean(0.1, distances=[3], **plane)
        for name in rng.choice(list(types), 2, replace=False).tolist()
    }
    return {"setting": setting, "imageType": selected, "featureClass": FEATURES}


def extract_with_pyradiomics(image, mask, params):
    """What pyradiomics returns from the whole image, or None if it refuses the mask."""
    with warnings.catch_warnings(action="ignore"):
        extractor = requirements.require_module("radiomics.featureextractor")
        logging.getLogger("radiomics").setLevel(logging.CRITICAL)
        if not hasattr(scipy.special, "sph_harm"):  # LBP3D needs it, and SciPy 1.17 dropped it.
            scipy.special.sph_harm = _sph_harm
        full_image = Mask(mask.get_array(image.grid.box), image.grid)
        extraction = extractor.RadiomicsFeatureExtractor(params, additionalInfo=False)
        try:
            result = extraction.execute(to_itk(image), to_itk(full_image))
        except ValueError:
            return None
    return {name: float(value) for name, value in result.items()}


def _sph_harm(order, degree, azimuth, polar):
    return scipy.special.sph_harm_y(degree, order, np.abs(polar), azimuth)


def find_differences(seed, largest=90):
    """How many values were compared, and a line for each that differs."""
    rng = np.random.default_rng(seed)
    return compare_with_pyradiomics(*draw_case(rng, largest), draw_params(rng))


def compare_with_pyradiomics(image, masks, params):
    """The result of `find_differences` for these inputs."""
    settings, binning = read_params(params)
    prepared = preprocess_image(image, reduce(or_, (mask.box for mask in masks)), settings)
    measured = extract_features(prepared, masks, [binning], settings)
    compared, lines = 0, []
    for mask, (row,), failure in zip(masks, measured.values, measured.failures, strict=True):
        if failure and "gray levels" in failure:
            continue
        try:
            expected = extract_with_pyradiomics(image, mask, params)
        except RuntimeError:  # pyradiomics finds no neighbors at this distance.
            continue
        if (expected is None) != bool(failure):
            lines.append(f"only one of the two refused the mask: {failure}")
        if failure or expected is None:
            continue
        if expected.get("lbp-2D_firstorder_Minimum", 0) < 0:  # It overflowed the pixel type.
            continue
        actual = dict(zip(settings.list_feature_names(), row, strict=True))
        if [name for name in actual if name in expected] != list(expected):
            lines.append("the names or their order differ")
        for name, value in actual.items():
            is_single = name.startswith(("log-", "gradient")) or (
                name.startswith("wavelet") and prepared.voxels.dtype == np.float32
            )
            tolerance = 1e-4 if is_single else 1e-6
            expected_value = expected.get(name, np.nan)
            compared += 1
            if not np.isclose(value, expected_value, rtol=tolerance, atol=1e-9, equal_nan=True):
                lines.append(f"{name}: {value} for {expected_value}")
    return compared, lines


if __name__ == "__main__":
    total = 0
    for seed in range(int(sys.argv[1]), int(sys.argv[2])):
        compared, lines = find_differences(seed)
        total += compared
        if lines:
            print(f"seed {seed}: {len(lines)} of {compared} differ, such as {lines[0]}", flush=True)
    print(f"{total} values compared")
