"""Small models with random weights, under Kiln's attention and under PyTorch's."""

import copy

import pytest
from attention_oracle import ON_GPU

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from kiln.attention.transformers import register  # noqa: E402

DEVICE = "cuda" if ON_GPU else "cpu"
SIZES = {
    "vocab_size": 64, "hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 2,
    "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 32, "initializer_range": 0.15,
    "pad_token_id": 0, "bos_token_id": None, "eos_token_id": None,
}  # fmt: skip
TOKENS = torch.randint(1, 64, (2, 19), generator=torch.Generator().manual_seed(0)).to(DEVICE)
LEFT_PADDED = (torch.arange(19) >= torch.tensor([[0], [6]])).to(DEVICE)


def models(family="Llama", **more):
    """In half precision with Kiln and with PyTorch, and the same weights in double precision."""
    register()
    torch.manual_seed(0)
    config = getattr(transformers, f"{family}Config")(**SIZES, **more)
    ours = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="kiln")
    ours = ours.half().to(DEVICE).eval()
    theirs = copy.deepcopy(ours)
    theirs.set_attn_implementation("sdpa")
    return ours, theirs, copy.deepcopy(theirs).double()


def assert_within_rounding(ours, theirs, exact):
    assert (ours - exact).abs().max() <= 2 * (theirs - exact).abs().max()


@pytest.mark.parametrize(
    "inputs",
    [
        {},
        {"attention_mask": LEFT_PADDED},
        {"attention_mask": LEFT_PADDED.flip(1)},
        {"position_ids": (torch.arange(19, device=DEVICE) % 11)[None], "use_cache": False},
    ],
    ids=["plain", "left padding", "right padding", "packed"],
)
def test_logits_and_gradients(inputs):
    is_real, logits, gradients = inputs.get("attention_mask", TOKENS > 0), [], []
    for model in models():
        logits.append(model(TOKENS, **inputs).logits[is_real])
        logits[-1].float().square().mean().backward()
        gradients.append(model.model.layers[0].self_attn.k_proj.weight.grad)
    assert_within_rounding(*logits)
    assert_within_rounding(*gradients)


@pytest.mark.parametrize(
    "family, more, cache",
    [("Llama", {}, None), ("Llama", {}, "static"), ("Mistral", {"sliding_window": 16}, None)],
)
@pytest.mark.parametrize("mask", [TOKENS > 0, LEFT_PADDED], ids=["plain", "left padding"])
def test_greedy_tokens(family, more, cache, mask):
    options = {"max_new_tokens": 5, "do_sample": False, "disable_compile": True}
    ours, theirs = (
        model.generate(TOKENS, attention_mask=mask.long(), cache_implementation=cache, **options)
        for model in models(family, **more)[:2]
    )
    assert torch.equal(ours, theirs) and len(ours[:, 19:].unique()) > 2


def test_a_matrix_for_a_mask_is_refused():
    with pytest.raises(NotImplementedError, match="no matrix"):
        models()[0](
            TOKENS, attention_mask=torch.ones(2, 1, 19, 19, dtype=torch.bool, device=DEVICE)
        )


def test_an_encoder_and_attention_across_to_it():
    register()
    torch.manual_seed(0)
    layers = {"encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8}
    heads = {"encoder_attention_heads": 2, "decoder_attention_heads": 2}
    config = transformers.BartConfig(vocab_size=64, d_model=64, init_std=0.15, **layers, **heads)
    model = transformers.AutoModel.from_config(config).half().to(DEVICE).eval()
    states = []
    for name, dtype in (("kiln", torch.half), ("sdpa", torch.half), ("sdpa", torch.double)):
        model.to(dtype).set_attn_implementation(name)
        states.append(model(TOKENS, LEFT_PADDED.flip(1), TOKENS[:, :5]).last_hidden_state)
    assert_within_rounding(*states)


def test_sequences_that_a_collator_has_flattened():
    ours, *others = models()
    starts = torch.tensor([0, 19, 38], device=DEVICE)
    logits = ours(
        TOKENS.view(1, 38), position_ids=torch.arange(38, device=DEVICE)[None] % 19,
        cu_seq_lens_q=starts, cu_seq_lens_k=starts, max_length_q=19, max_length_k=19,
    ).logits  # fmt: skip
    assert_within_rounding(logits.view(2, 19, -1), *(it(TOKENS).logits for it in others))
