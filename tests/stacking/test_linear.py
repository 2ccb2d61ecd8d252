import numpy as np
from sklearn.linear_model import LogisticRegression

from shelfrank.core.numerics import softmax
from shelfrank.stacking.linear import WEIGHT_PENALTY, LinearModel


def test_linear_model_matches_scikit_learn():
    rng = np.random.default_rng(0)
    matrix = rng.uniform(size=(3000, 3))
    labels = (4 * matrix + rng.gumbel(size=matrix.shape)).argmax(axis=1)
    model = LinearModel.fit(
        matrix, np.ones(3, bool), 0 * matrix, labels, np.ones(3000), np.arange(3000)
    )
    z_scores = (matrix - matrix.mean(0)) / matrix.std(0)
    reference = LogisticRegression(alpha=WEIGHT_PENALTY).fit(z_scores, labels)
    np.testing.assert_allclose(
        softmax(model.predict(matrix)), reference.predict_proba(z_scores), atol=0.005
    )
