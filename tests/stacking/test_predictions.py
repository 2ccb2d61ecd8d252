import numpy as np
import pandas as pd

from shelfrank.datasets.predictions import Predictions, average_encoders


def test_encoder_mean_skips_encoders_that_do_not_cover_a_row():
    first, second = np.array([[1.0, 0], [1, 0]]), np.array([[0, 1], [np.nan, np.nan]])
    assert average_encoders({"a": first, "b": second}).tolist() == [[0.5, 0.5], [1, 0]]


def test_confidence_is_the_probability_of_the_predicted_class():
    predictions = Predictions.from_probabilities(np.array([[0.5, 0.1, 0.4, 0]] * 2))
    predictions.predicted = np.array([2, 0])
    frame = predictions.to_evaluation_frame(pd.DataFrame({"query": ["a", "b"]}))
    assert frame["confidence"].tolist() == [0.4, 0.5]
