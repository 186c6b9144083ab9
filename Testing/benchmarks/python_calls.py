"""The public Python calls that no command makes alone, for `entry_points`."""

import numpy as np

import RadiomicStabilityLib as rs
from RadiomicStabilityLib.imaging.read import list_segments, read_image, read_mask
from RadiomicStabilityLib.imaging.write import write_volume
from RadiomicStabilityLib.outcome.model import ModelSettings, train_model
from RadiomicStabilityLib.outcome.roc import delong_p, performance
from RadiomicStabilityLib.outcome.sampling import split_subjects
from RadiomicStabilityLib.perturb.base import Case
from RadiomicStabilityLib.perturb.recipe import Recipe, make_variants
from RadiomicStabilityLib.perturb.surfaces import mean_surface_distance
from RadiomicStabilityLib.stats.reliability import reliability
from Testing.helpers.cohorts import ignore_progress
from Testing.outcome.synthetic import make_cohort

MODEL_SETTINGS = ModelSettings(draws=100, trees=15)


class LesionFixture:
    def __init__(self, directory, image_file, mask_file):
        self.directory, self.files = directory, (image_file, mask_file)
        self.image = read_image(image_file)
        self.mask = read_mask(mask_file, self.image.grid)
        _, variant = next(self.make_variants())
        self.other_mask = variant.case.mask

    def make_variants(self):
        return make_variants(Case(self.image, self.mask), Recipe().variants(), 0, "subject", "1")

    def map_influence(self):
        influence_map = rs.influence_map(*self.files, progress=ignore_progress)
        influence_map.influence("original_glcm_Contrast")
        influence_map.patch_at(np.random.default_rng(0).normal(0, 50, (10_000, 3)))


class ResultFixture:
    def __init__(self, _, result_directory):
        self.result_directory = result_directory
        self.matrix = self.load_result().get_matrix(selected_only=False)
        self.subject = self.matrix.index[0]

    def load_result(self):
        """Return a new `Result`, which has no cached table."""
        return rs.load_result(self.result_directory)


class TableFixture:
    def __init__(self, _, row_count, feature_count):
        self.table, self.outcome, self.subjects = make_cohort(row_count, feature_count)
        errors = np.random.default_rng(0).normal(0, 0.3, (row_count, 3, feature_count))
        self.ratings = self.table.to_numpy()[:, None] + errors
        self.scores = self.table.to_numpy().T[:2]


LESION_CALLS = {
    "read_image": lambda lesion: read_image(lesion.files[0]),
    "read_mask": lambda lesion: read_mask(lesion.files[1], lesion.image.grid),
    "list_segments": lambda lesion: list_segments(lesion.files[1]),
    "write_volume": lambda lesion: write_volume(lesion.image, lesion.directory / "image.nii.gz"),
    "make_variants, Recipe.variants": lambda lesion: list(lesion.make_variants()),
    "mean_surface_distance": lambda lesion: mean_surface_distance(lesion.mask, lesion.other_mask),
    "extract": lambda lesion: rs.extract(*lesion.files),
    "influence_map, influence, patch_at": LesionFixture.map_influence,
}
RESULT_CALLS = {
    "load_result, select": lambda study: study.load_result().select(),
    "Result.table": lambda study: study.load_result().table("features"),
    "Result.get_measurements": lambda study: study.load_result().get_measurements(),
    "Result.get_matrix": lambda study: study.load_result().get_matrix(),
    "Result.get_manifest_columns": lambda study: study.load_result().get_manifest_columns(),
    "Result.contours": lambda study: study.load_result().contours(study.subject),
    "Result.section": lambda study: study.load_result().section(study.subject),
    "Result.image_path": lambda study: study.load_result().image_path(study.subject),
    "plot_figures": lambda study: rs.plot_figures(study.result_directory),
    "StabilitySelector.fit": lambda study: rs.StabilitySelector(study.result_directory).fit(
        study.matrix
    ),
}
TABLE_CALLS = {
    "reliability": lambda data: reliability(data.ratings, subjects=data.subjects, form="A,1"),
    "split_subjects": lambda data: split_subjects(data.outcome, data.subjects),
    "train_model, 100 draws and 15 trees": lambda data: train_model(
        data.table, data.outcome, data.subjects, settings=MODEL_SETTINGS
    ),
    "performance": lambda data: performance(data.scores[0], data.outcome, data.subjects, cutoff=0),
    "delong_p": lambda data: delong_p(*data.scores, data.outcome, data.subjects),
}
