"""Eight published transformers: with their trained weights, with seeded ones, and small."""

import dataclasses
from collections.abc import Callable

import torch
from torch.nn import functional
from whole_models import ByName, images, seeded_reference, tokens


class SentenceEmbedding(ByName):
    def forward(self, named):
        mask = named["attention_mask"].unsqueeze(-1)
        total = (self.model(**named).last_hidden_state * mask).sum(1)
        return functional.normalize(total / mask.sum(1))


@dataclasses.dataclass(frozen=True)
class Case:
    repository: str
    model_class: str
    #: Where the published configuration departs from the class's defaults.
    published: dict
    small: dict
    draw: Callable
    wrapper: type = ByName

    def trained(self):
        return self.wrapper(self._without_cache(self._class().from_pretrained(self.repository)))

    def reference(self, small):
        """With seeded weights, so that nothing is downloaded."""
        kind = self._class()
        config = kind.config_class(**self.published | (self.small if small else {}))
        model = self.wrapper(self._without_cache(kind(config)))
        return seeded_reference(model, lambda: (self.draw(config, small),))

    def _class(self):
        import transformers  # Slow to import.

        return getattr(transformers, self.model_class)

    @staticmethod
    def _without_cache(model):
        for layer in model.modules():
            if hasattr(getattr(layer, "config", None), "use_cache"):
                layer.config.use_cache = False
        return model


def text(config, small):
    return tokens(2, 19 if small else 128, config.vocab_size)


def translation(config, small):
    return text(config, small) | {"decoder_input_ids": tokens(2, 9, config.vocab_size)["input_ids"]}


def pictures(config, small):
    side = 64 if small else 224
    return {"pixel_values": images(2, 3, side, side)}


def padded_pictures(config, small):
    named = pictures(config, small)
    side = named["pixel_values"].shape[-1]
    widths = torch.randint(side // 3, side, (2, 1, 1))
    return named | {"pixel_mask": (torch.arange(side) < widths).expand(-1, side, -1).long()}


def speech(config, small):
    return {
        "input_features": images(1, 1, config.num_mel_bins, 2 * config.max_source_positions)[0],
        "decoder_input_ids": tokens(1, 9, config.vocab_size)["input_ids"],
    }


def _resnet(**options):
    return {"model_type": "resnet", "out_features": ["stage4"], **options}


_ENCODER = {"hidden_size": 64, "num_attention_heads": 2, "num_hidden_layers": 1}
_TEXT_ENCODER = _ENCODER | {"intermediate_size": 96, "vocab_size": 500}
_TWO_STACKS = {"d_model": 64} | {
    f"{stack}_{key}": value
    for stack in ("encoder", "decoder")
    for key, value in {"layers": 1, "attention_heads": 2, "ffn_dim": 96}.items()
}
_SPECIAL_TOKENS = {f"{kind}_token_id": 1 for kind in ("pad", "bos", "eos", "decoder_start")}

CASES = {
    "bert": Case("google-bert/bert-base-uncased", "BertForMaskedLM", {}, _TEXT_ENCODER, text),
    "minilm": Case(
        "sentence-transformers/all-MiniLM-L6-v2",
        "BertModel",
        {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536},
        _TEXT_ENCODER,
        text,
        SentenceEmbedding,
    ),
    "distilgpt2": Case(
        "distilbert/distilgpt2",
        "GPT2LMHeadModel",
        {"n_layer": 6},
        {"n_embd": 64, "n_head": 2, "n_layer": 1, "vocab_size": 500} | _SPECIAL_TOKENS,
        text,
    ),
    "t5": Case(
        "google-t5/t5-small",
        "T5ForConditionalGeneration",
        {},
        {"d_model": 64, "d_kv": 16, "d_ff": 96, "num_layers": 1, "vocab_size": 500},
        translation,
    ),
    "vit": Case(
        "google/vit-base-patch16-224",
        "ViTForImageClassification",
        {"num_labels": 1000},
        _ENCODER | {"intermediate_size": 96, "image_size": 64},
        pictures,
    ),
    "dinov2": Case(
        "facebook/dinov2-small",
        "Dinov2Model",
        {"hidden_size": 384, "num_attention_heads": 6, "image_size": 518},
        _ENCODER,
        pictures,
    ),
    "detr": Case(
        "facebook/detr-resnet-50",
        "DetrForObjectDetection",
        {"num_labels": 91, "backbone_config": _resnet()},
        _TWO_STACKS | {"backbone_config": _resnet(depths=[1] * 4, hidden_sizes=[32] * 4)},
        padded_pictures,
    ),
    "whisper": Case(
        "openai/whisper-tiny",
        "WhisperForConditionalGeneration",
        {},
        _TWO_STACKS | _SPECIAL_TOKENS | {"max_source_positions": 50, "vocab_size": 500},
        speech,
    ),
}
