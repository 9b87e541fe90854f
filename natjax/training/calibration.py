"""Choosing, on the validation set, the one weight that the loss does not train."""

from collections.abc import Callable

import numpy as np

from natjax.console import say
from natjax.structs import Params

LENGTH_BIASES = (0.0, 0.5, -0.5, 1.0, 1.5, 2.0, 3.0)


def calibrated(
    params: Params, bleu: float, validate: Callable[[Params], float]
) -> tuple[Params, float]:
    """The weights with the head's best `length_bias`, if it has one, and their validation BLEU.

    As a weight, the bias is saved with the model, and trying another compiles nothing.
    """
    head = params["decoder"].get("head", {})
    if "length_bias" not in head:
        return params, bleu
    choices = [
        params | {"decoder": params["decoder"] | {"head": head | {"length_bias": bias}}}
        for bias in np.array(LENGTH_BIASES, np.float32)[:, None]
    ]
    scores = [validate(choice) for choice in choices]
    best = int(np.argmax(scores))
    if best:
        gain = f"from {scores[0]:.2f} to {scores[best]:.2f}"
        say(f"  a length bias of {LENGTH_BIASES[best]:g} raises val_bleu {gain}")
    return choices[best], scores[best]
