import numpy as np
from sklearn.tree import DecisionTreeRegressor

from RadiomicStabilityLib.outcome.forest import Forest
from Testing.outcome.synthetic import make_cohort


def test_forest_equals_trees_fitted_with_all_checks():
    table, outcome, _ = make_cohort(60, 9)
    values, rng = table.to_numpy(), np.random.RandomState(3)
    predictions = [
        DecisionTreeRegressor(max_features="sqrt", random_state=rng)
        .fit(values[sample], outcome[sample])
        .predict(values[40:])
        for sample in rng.randint(40, size=(25, 40))
    ]
    scores = Forest(values[:40], outcome[:40], 25, seed=3).score(values[40:])
    assert scores.tolist() == np.mean(predictions, axis=0).tolist()
