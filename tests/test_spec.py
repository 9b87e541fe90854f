import json

import pytest

from natjax import UserError, spec
from natjax.pipeline.runner import Run

EXPERIMENT = Run.resolve("flowseq").experiment


def test_a_model_survives_json():
    text = json.dumps(spec.to_json(EXPERIMENT.model))
    assert spec.from_json(json.loads(text)) == EXPERIMENT.model


def test_json_can_name_only_parts():
    with pytest.raises(UserError, match="--code FILE"):
        spec.from_json({"part": "subprocess.Popen", "args": "true"})


def test_an_override_changes_one_field_and_the_hash():
    changed = spec.override(EXPERIMENT, "model.decoder.latent.prior.steps=4,2,2")
    assert changed.model.decoder.latent.prior.steps == (4, 2, 2)
    assert spec.fingerprint(changed) != spec.fingerprint(EXPERIMENT)
    steps = EXPERIMENT.model.decoder.latent.prior.steps
    assert spec.override(changed, f"model.decoder.latent.prior.steps={steps}") == EXPERIMENT
    assert spec.override(EXPERIMENT, "searches.npd.temperature=1").searches["npd"].temperature == 1


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("schedule.learning_rat=1", "Did you mean 'schedule.learning_rate'"),
        ("schedule.steps=many", "takes a whole number, not 'many'"),
        ("schedule.steps=0", "must be above 0"),
        ("distill=maybe", "true or false"),
        ("model.encoder=none", "is a whole part"),
        ("distill.x=1", "has no settings"),
        ("model.encoder.stack.block.heads=7", "multiple of 4 and of heads"),
        ("distill", "path=value"),
    ],
)
def test_a_bad_override_is_explained(setting, message):
    with pytest.raises(UserError, match=message):
        spec.override(EXPERIMENT, setting)


def test_a_whole_number_hashes_alike_as_an_int_and_as_a_float():
    assert (
        spec.fingerprint({"a": 4}) == spec.fingerprint({"a": 4.0}) != spec.fingerprint({"a": 4.5})
    )
