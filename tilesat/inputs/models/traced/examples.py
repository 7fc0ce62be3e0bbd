"""Inputs to try on a model, made from the names of its arguments and the sizes in its config.

The libraries name arguments alike across models, but not their layouts. A model rejects a wrong layout, so
each argument has several, the likeliest first.
"""

import inspect
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice, product
from math import isqrt, prod
from typing import Any

import torch

# What a config leaves to the caller. A note gives the shapes that were used.
_IMAGE_SIDE = 224
_AUDIO_SAMPLES = 153_600  # About ten seconds at 16 kHz, and whole frames for the usual codecs.
_PROMPT_TOKENS = 512

_MAX_LAYOUTS = 12


@dataclass(frozen=True)
class Example:
    """A tensor of unknown floats or, with `fill`, of that integer."""

    shape: tuple[int, ...]
    fill: int | None = None
    last: int | None = None

    def __str__(self) -> str:
        return str(list(self.shape))

    def tensor(self) -> Any:
        if self.fill is None:
            return torch.empty(self.shape, device="meta")
        values = torch.full(self.shape, self.fill, device="meta")
        if self.last is not None:
            values[..., -1] = self.last
        return values


# Each argument's candidates: examples, or plain values.
Layouts = dict[str, list[Any]]


def is_language_model(model: Any) -> bool:
    return getattr(model, "main_input_name", None) == "input_ids" and model.can_generate()


def transformers_inputs(model: Any, tokens: int) -> Iterator[dict[str, Any]]:
    """A language model is tried on text alone first, and any other on all that it takes."""
    text, media = _text(model.config, tokens), _media(model, tokens)
    if not getattr(model.config, "is_encoder_decoder", False) and "input_ids" in arguments_of(model):
        del text["decoder_input_ids"]
    groups = [text, text | media] if is_language_model(model) else [text | media, text, media]
    if model.main_input_name != "input_ids" and "decoder_input_ids" in arguments_of(model):
        groups.insert(0, media | {"decoder_input_ids": _text(model.config, tokens)["input_ids"]})
    for layouts in groups:
        yield from _combinations(model, layouts)


def diffusers_inputs(model: Any, tokens: int) -> Iterator[dict[str, Any]]:
    """One denoising step on `tokens` patches."""
    config = model.config
    prompt = _size(config, "max_text_seq_length", "text_len") or _PROMPT_TOKENS
    prompt_keys = ("joint_attention_dim", "caption_channels", "text_embed_dim", "text_dim", "cap_feat_dim")
    prompt_widths = [width for key in (*prompt_keys, "cross_attention_dim") if (width := _size(config, key))]
    axes = len(config.get("axes_dims_rope") or (0, 0, 0))
    rows = next(each for each in range(min(isqrt(tokens), 2**20), 0, -1) if tokens % each == 0)
    grid = (rows, tokens // rows)
    layouts: Layouts = {
        "hidden_states": _latents(config, grid),
        "sample": _latents(config, grid),
        "encoder_hidden_states": [Example((1, prompt, width)) for width in prompt_widths],
        "encoder_attention_mask": [Example((1, prompt), 1)],
        "pooled_projections": _floats((1, _size(config, "pooled_projection_dim"))),
        "timestep": [Example((1,), 1)],
        "guidance": [Example((1,))] if config.get("guidance_embeds") else [],
        "class_labels": [Example((1,), 0)] if config.get("num_embeds_ada_norm") else [],
        "img_ids": [Example((tokens, axes))],
        "txt_ids": [Example((prompt, axes))],
        **{name: [Example((1, 2))] for name in ("original_size", "target_size", "crop_coords")},
        "img_shapes": [((1, *grid),)],
        "num_frames": [1],
        "height": [grid[0]],
        "width": [grid[1]],
    }
    return _combinations(model, layouts)


def arguments_of(model: Any) -> list[str]:
    return list(inspect.signature(model.forward).parameters)


def _combinations(model: Any, layouts: Layouts) -> Iterator[dict[str, Any]]:
    taken = {name: list(dict.fromkeys(layouts[name])) for name in arguments_of(model) if layouts.get(name)}
    if taken:
        for examples in islice(product(*taken.values()), _MAX_LAYOUTS):
            yield dict(zip(taken, examples, strict=True))


def _text(config: Any, tokens: int) -> Layouts:
    """Token ids as one sequence, or else as the fewest equal sequences that fit the model's positions."""
    positions = _size(config, "max_position_embeddings", "max_target_positions") or tokens
    length = next(each for each in range(min(tokens, positions, 2**20), 0, -1) if tokens % each == 0)
    # Any ordinary token will do, but classifiers look for the end of the sequence.
    ids = [
        Example(shape, 7, _size(config, "eos_token_id"))
        for shape in ((1, tokens), (tokens // length, length), (1, 1, tokens))
    ]
    return {"input_ids": ids, "decoder_input_ids": ids, "bbox": [Example((1, tokens, 4), 0)]}


def _media(model: Any, tokens: int) -> Layouts:
    config = model.config
    first_linear = next((each for each in model.modules() if isinstance(each, torch.nn.Linear)), None)
    features = _floats((1, tokens, getattr(first_linear, "in_features", None)))
    channels, frames = _size(config, "num_channels") or 3, _size(config, "num_frames", "frames_per_clip")
    side = _setting(config, "image_size", "crop_size") or _IMAGE_SIDE
    image = tuple(side[-2:]) if isinstance(side, list | tuple) else (side, side)
    video = _floats((1, frames, channels, *image), (1, channels, frames, *image))
    bins = _size(config, "num_mel_bins", "input_feat_per_channel", "feature_projection_input_dim")
    # Whisper and similar models take a fixed window, which their convolutions halve.
    window = 2 * (_size(config, "max_source_positions") or 0)
    steps, series = _size(config, "context_length"), _size(config, "num_input_channels")
    return {
        "pixel_values": [*video, *_floats((1, channels, *image))],
        "pixel_values_videos": video,
        "input_features": [*_floats((1, bins, window), (1, tokens, bins), (1, bins, tokens)), *features],
        "hidden_states": features,
        "input_values": _floats(
            (1, _size(config, "max_length"), bins), (1, _AUDIO_SAMPLES), (1, 1, _AUDIO_SAMPLES)
        ),
        "past_values": _floats((1, steps, series), (1, steps)),
    }


def _latents(config: Any, grid: tuple[int, int]) -> list[Example]:
    channels, patch = _size(config, "in_channels"), config.get("patch_size") or 1
    *depth, patch_height, patch_width = patch if isinstance(patch, list | tuple) else (patch, patch)
    frames = prod(depth) * (_size(config, "patch_size_t") or 1)
    image = (grid[0] * patch_height, grid[1] * patch_width)
    side = _size(config, "sample_size")
    return _floats(
        (1, channels, *image),
        (1, channels, frames, *image),
        (1, frames, channels, *image),
        (1, prod(grid), channels),
        (1, channels, side, side),
    )


def _floats(*shapes: tuple[Any, ...]) -> list[Example]:
    """The shapes whose sizes the config gives."""
    return [Example(shape) for shape in shapes if all(isinstance(size, int) and size > 0 for size in shape)]


def _setting(config: Any, *keys: str) -> Any:
    """The value of the first of these keys in the config, or else in one of its sub-configs."""
    towers = [getattr(config, name, None) for name in getattr(config, "sub_configs", None) or ()]
    own = (getattr(config, key, None) for key in keys)
    return next(filter(None, chain(own, (_setting(tower, *keys) for tower in towers))), None)


def _size(config: Any, *keys: str) -> int | None:
    value = _setting(config, *keys)
    return value if isinstance(value, int) and value > 0 else None
