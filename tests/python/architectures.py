"""Any architecture of timm or transformers, by name, at a size that a test can afford."""

import contextlib
import functools
import inspect
import re

import torch
from whole_models import ByName, images, seeded_reference, tokens

MOST_PARAMETERS = {"timm": 50_000_000, "transformers": 100_000_000}
LONGEST_SIDE = 448
LAYERS = 2
VOCABULARY = 8000
EXPERTS = 8

_DEPTH = re.compile(r"(num_|n_)?(hidden_|encoder_|decoder_)?layers?|depth")
_WIDTH = re.compile(r"(hidden|\w*intermediate|ffn_hidden)_size|d_model|d_ff|n_embd|\w*ffn_dim")
_HEADS = re.compile(r"(num_|encoder_|decoder_)(attention_|key_value_)?heads|n_heads?")
_EXPERTS = re.compile(r"(num|n)_(local_|routed_)?experts")


class TooLargeError(Exception):
    pass


def names(library):
    if library == "timm":
        import timm

        return sorted(timm.list_models())
    from transformers.models.auto.modeling_auto import MODEL_MAPPING_NAMES

    return sorted(MODEL_MAPPING_NAMES)


def reference(library, name):
    torch.manual_seed(0)
    return _from_timm(name) if library == "timm" else _from_transformers(name)


@contextlib.contextmanager
def _at_most(limit):
    """Stops a model's construction at the parameter that is too many."""
    sizes = {}

    def count(module, name, parameter):
        sizes[id(module), name] = 0 if parameter is None else parameter.numel()
        if sum(sizes.values()) > limit:
            raise TooLargeError(f"more than {limit:,} parameters")

    with torch.nn.modules.module.register_module_parameter_registration_hook(count):
        yield


def _from_timm(name):
    import timm

    with _at_most(MOST_PARAMETERS["timm"]):
        model = timm.create_model(name)
    shape = model.pretrained_cfg["input_size"]
    if max(shape) > LONGEST_SIDE:
        raise TooLargeError(f"images of {shape}")
    return seeded_reference(model, lambda: (images(1, *shape),))


def _from_transformers(name):
    import transformers

    for divisor in (1, 4, 8):
        config = transformers.AutoConfig.for_model(name)
        _shrink(config, divisor)
        with contextlib.suppress(TooLargeError), _at_most(MOST_PARAMETERS["transformers"]):
            model = transformers.AutoModel.from_config(config).float()
            break
    else:
        raise TooLargeError("too many parameters, even at an eighth of its width")
    errors = []
    for kinds in _input_kinds(model):
        draw = functools.partial(_draw_inputs, config, kinds)
        try:
            return seeded_reference(ByName(model), draw)
        except Exception as error:
            errors.append(error)
    raise errors[0] if errors else TypeError("it takes no text, image or sound")


def _shrink(config, divisor):
    """Cuts the depth, vocabulary and experts. The divisor narrows it, keeping a head's size."""
    settings = dict(vars(config))
    for key, value in settings.items():
        if hasattr(value, "model_type"):
            _shrink(value, divisor)
        elif key == "use_cache":
            config.use_cache = False
        elif key == "depths" and isinstance(value, list | tuple):
            config.depths = [min(depth, LAYERS) for depth in value]
        elif type(value) is not int or value <= 0:
            continue
        elif _DEPTH.fullmatch(key) and value > LAYERS and "depths" not in settings:
            vars(config)[key] = LAYERS
            for other, items in settings.items():
                if "layer" in other and isinstance(items, list) and len(items) == value:
                    vars(config)[other] = [items[0], items[-1]]
        elif _WIDTH.fullmatch(key) or _HEADS.fullmatch(key):
            vars(config)[key] = max(value // divisor, 1)
        elif _EXPERTS.fullmatch(key):
            vars(config)[key] = min(
                value, max(EXPERTS, 2 * (settings.get("num_experts_per_tok") or 0))
            )
        elif key == "vocab_size" or key.endswith("_token_id"):
            vars(config)[key] = min(value, VOCABULARY - (key != "vocab_size"))


def _input_kinds(model):
    """All the kinds of input that it takes; then, in case those must fit together, each alone."""
    taken = inspect.signature(model.forward).parameters
    media = ["input_ids", "pixel_values", "pixel_values_videos", "input_values", "input_features"]
    kinds = [kind for kind in media if kind in taken]
    extras = [kind for kind in ("attention_mask", "decoder_input_ids") if kind in taken]
    choices = [kinds] * (len(kinds) > 1) + [[kind] for kind in kinds]
    return [choice + extras for choice in choices]


def _draw_inputs(config, kinds):
    def setting(default, *keys):
        parts = ("text_config", "vision_config", "audio_config", "encoder_config")
        owners = [config, *(getattr(config, part, None) for part in parts)]
        found = (getattr(owner, key, None) for key in keys for owner in owners)
        return next((value for value in found if value), default)

    named = {}
    vocabulary = min(setting(100, "vocab_size"), 1000)
    if "input_ids" in kinds:
        named |= {key: value for key, value in tokens(2, 32, vocabulary).items() if key in kinds}
    if "decoder_input_ids" in kinds:
        named["decoder_input_ids"] = tokens(2, 9, vocabulary)["input_ids"]
    for kind in {"pixel_values", "pixel_values_videos"}.intersection(kinds):
        size = setting(224, "image_size")
        size = (size, size) if isinstance(size, int) else size
        if max(size) > LONGEST_SIDE:
            raise TooLargeError(f"images of {size}")
        frames = setting(0, "num_frames", "frames_per_clip")
        pixels = images(2 * (frames or 1), setting(3, "num_channels"), *size)
        named[kind] = pixels.unflatten(0, (2, frames)) if frames else pixels
    if "input_values" in kinds:
        named["input_values"] = torch.randn(2, 8000)
    if "input_features" in kinds:
        bins = setting(80, "feature_projection_input_dim", "num_mel_bins", "input_feat_per_channel")
        # Whisper and its kin take a fixed number of frames, on the last axis.
        is_fixed = hasattr(config, "num_mel_bins") and hasattr(config, "max_source_positions")
        shape = (bins, 2 * config.max_source_positions) if is_fixed else (100, bins)
        named["input_features"] = torch.randn(2, *shape)
    return (named,)
