"""A latent of your own: one discrete code for the whole sentence, beside its length.

It is a small variational auto-encoder. The posterior reads the target and the prior the source, so
the code can say which of several right translations to write.

    natjax sweep examples/sentence_code.py
    natjax train examples/sentence_code.py --out coded
    natjax translate coded --code examples/sentence_code.py
"""

from dataclasses import replace

import flax.linen as nn
import jax
import jax.numpy as jnp

from natjax.experiments import nat
from natjax.latents.base import Inferred
from natjax.latents.copy import Copy
from natjax.latents.length import Length
from natjax.spec import part
from natjax.structs import PAD, Term, for_candidates
from natjax.sweeps.sweep import Entry


@part
class SentenceCode(Length):
    codes: int = 16
    kl_weight: float = 0.3

    def setup(self):
        super().setup()
        self.prior = nn.Dense(self.codes)
        self.posterior = nn.Sequential([nn.Dense(128), nn.relu, nn.Dense(self.codes)])
        self.code_table = self.param("code_table", nn.initializers.normal(1.0), (self.codes, 16))

    def log_prior(self, source, rows):
        pooled = (source.memory_BxSxD * source.mask_BxS[..., None]).sum(1)
        pooled /= jnp.maximum(source.length_B, 1)[:, None]
        return for_candidates(nn.log_softmax(self.prior(pooled)), rows)

    def coded(self, canvas, one_hot):
        repeats = canvas.inputs_NxTxD.shape[-1] // 16 + 1
        code = jnp.tile(one_hot @ self.code_table, repeats)[:, : canvas.inputs_NxTxD.shape[-1]]
        return canvas._replace(inputs_NxTxD=canvas.inputs_NxTxD + code[:, None])

    def infer(self, embedding, source, target_NxT, key, progress):
        canvas, target, terms, log_weight = super().infer(
            embedding, source, target_NxT, key, progress
        )
        real, log_p = target_NxT != PAD, self.log_prior(source, len(target_NxT))
        logits = self.posterior(embedding.sequence(target_NxT)).sum(1, where=real[..., None])
        log_q = nn.log_softmax(logits / jnp.sqrt(1 + real.sum(1, keepdims=True)))
        # Straight-through: the drawn code goes forward, and its probabilities' gradient back.
        q, drawn = jnp.exp(log_q), nn.one_hot(jax.random.categorical(key, log_q), self.codes)
        canvas = self.coded(canvas, drawn + q - jax.lax.stop_gradient(q))
        kl = Term(
            (q * (log_q - log_p)).sum(where=real[:, :1]), real.sum(), self.kl_weight * progress
        )
        return Inferred(
            canvas, target, terms | {"kl": kl}, log_weight + (drawn * (log_p - log_q)).sum(1)
        )

    def expand(self, embedding, source, plan, width, keys_N, spread_N):
        canvas = super().expand(embedding, source, plan, width, keys_N, spread_N)
        noise = jax.vmap(lambda key: jax.random.gumbel(key, (self.codes,)))(keys_N)
        best = (self.log_prior(source, len(keys_N)) + spread_N[:, None] * noise).argmax(1)
        return self.coded(canvas, nn.one_hot(best, self.codes))


def experiment(data, size):
    plain = nat.experiment(data, size)
    decoder = plain.model.decoder.clone(latent=SentenceCode(copying=Copy()))
    return replace(plain, label="sentence_code", model=plain.model.clone(decoder=decoder))


def sweep(data, size):
    ours = Entry(experiment, ["distill=false"], label="sentence_code", against="nat")
    return [*(Entry(name, ["distill=false"], label=name) for name in ("nat", "flowseq")), ours]
