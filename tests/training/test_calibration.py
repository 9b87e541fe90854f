import numpy as np

from natjax.training.calibration import calibrated


def test_the_bias_with_the_best_score_is_kept_and_a_tie_keeps_zero():
    params = {"decoder": {"head": {"length_bias": np.ones(1)}, "stack": "kept"}}

    def bias(params):
        return params["decoder"]["head"]["length_bias"].item()

    found, bleu = calibrated(params, 0.0, lambda params: 40 - abs(bias(params) - 1.5))
    assert (bias(found), bleu, found["decoder"]["stack"]) == (1.5, 40, "kept")
    assert bias(calibrated(params, 0.0, lambda params: 7.0)[0]) == 0
