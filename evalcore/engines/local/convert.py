"""Converts a SmolLM checkpoint to a quantised GGUF file, a tensor at a time, and refuses what it would get wrong."""

import math
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Format
from gguf.utility import LocalTensor, SafetensorsLocal
from numpy.typing import NDArray
from pydantic import AliasChoices, AliasPath, BaseModel, Field, PositiveInt, ValidationError

from evalcore.wording import listing

DESCRIPTION_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja")
_Parsed = TypeVar("_Parsed", bound=BaseModel)
_STORED = {"BF16": Format.BF16, "F16": Format.F16, "F32": Format.F32}
_EMBEDDING, _OUTPUT = "model.embed_tokens.weight", "lm_head.weight"
# Four bits a weight damage a smaller model, which is fast enough with eight.
_PARAMETERS_FOR_FOUR_BITS = 10**9


class Unsupported(Exception):
    """The message reads as the end of "Cannot convert the model: ..."."""


class _Rope(BaseModel, extra="forbid"):
    rope_type: Literal["default"] = "default"
    rope_theta: float


class Config(BaseModel):
    """A field with a single value stands for a variant of the architecture that is not converted."""

    model_type: Literal["llama", "smollm3"]
    architectures: tuple[Literal["LlamaForCausalLM", "SmolLM3ForCausalLM"]]
    hidden_act: Literal["silu"] = "silu"
    attention_bias: Literal[False] = False
    mlp_bias: Literal[False] = False
    rope_interleaved: Literal[False] = False
    rope_scaling: None = None
    rope_parameters: _Rope | None = None
    quantization_config: None = None
    auto_map: None = None
    use_sliding_window: Literal[False] = False
    no_rope_layer_interval: Literal[4] = 4

    vocab_size: PositiveInt
    hidden_size: PositiveInt = Field(multiple_of=32)
    intermediate_size: PositiveInt = Field(multiple_of=32)
    num_hidden_layers: PositiveInt
    num_attention_heads: PositiveInt
    num_key_value_heads: PositiveInt
    head_dim: PositiveInt | None = None
    max_position_embeddings: PositiveInt
    rms_norm_eps: float
    rope_theta: float = Field(validation_alias=AliasChoices(AliasPath("rope_parameters", "rope_theta"), "rope_theta"))
    tie_word_embeddings: bool = False
    no_rope_layers: list[int] | None = None

    @property
    def head_size(self) -> int:
        return self.head_dim or self.hidden_size // self.num_attention_heads


class _Digits(BaseModel):
    type: Literal["Digits"]
    individual_digits: Literal[True]


class _ByteLevel(BaseModel):
    type: Literal["ByteLevel"]
    add_prefix_space: Literal[False]
    use_regex: Literal[True] = True


class _PreTokenizer(BaseModel):
    type: Literal["Sequence"]
    pretokenizers: tuple[_Digits, _ByteLevel]


class _Bpe(BaseModel):
    type: Literal["BPE"]
    byte_fallback: Literal[False] = False
    vocab: dict[str, int]


class _MergingBpe(_Bpe):
    ignore_merges: Literal[False] = False


class _AddedToken(BaseModel):
    id: int
    content: str
    special: bool


class _Tokenizer(BaseModel):
    normalizer: None = None
    model: _Bpe
    added_tokens: list[_AddedToken]


class _SmolLmTokenizer(_Tokenizer):
    pre_tokenizer: _PreTokenizer
    post_processor: None = None
    model: _MergingBpe


class _Pattern(BaseModel):
    Regex: Literal[
        r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"  # noqa: E501
    ]


class _Split(BaseModel):
    type: Literal["Split"]
    pattern: _Pattern
    behavior: Literal["Isolated"]
    invert: Literal[False]


class _BytesOnly(BaseModel):
    type: Literal["ByteLevel"]
    add_prefix_space: Literal[False]
    use_regex: Literal[False]


class _Llama3PreTokenizer(BaseModel):
    type: Literal["Sequence"]
    pretokenizers: tuple[_Split, _BytesOnly]


class _WholeWordBpe(_Bpe):
    ignore_merges: Literal[True]


class _Llama3Tokenizer(_Tokenizer):
    pre_tokenizer: _Llama3PreTokenizer
    model: _WholeWordBpe


# For each architecture, llama.cpp's name for a pre-tokenizer, and the one kind of tokenizer which that reproduces.
_TOKENIZERS: dict[str, tuple[str, type[_Tokenizer]]] = {
    "llama": ("smollm", _SmolLmTokenizer),
    "smollm3": ("llama-bpe", _Llama3Tokenizer),
}


@dataclass(frozen=True)
class Checkpoint:
    """`tokens` is in the order of their ids."""

    config: Config
    tokens: list[tuple[str, gguf.TokenType]]
    special: gguf.SpecialVocab


def read_checkpoint(folder: Path) -> Checkpoint:
    """Reads the small files alone, so that a model can be refused before its weights are downloaded."""
    config = _parse(Config, folder / "config.json")
    # llama.cpp leaves RoPE out of every fourth layer of a SmolLM3, whatever the file says.
    if any(bool(has_rope) == (n % 4 == 0) for n, has_rope in enumerate(config.no_rope_layers or (), 1)):
        raise Unsupported("no_rope_layers in config.json is not supported")
    _, tokenizer = _TOKENIZERS[config.model_type]
    tokens = _tokens(_parse(tokenizer, folder / "tokenizer.json"), config.vocab_size)
    try:
        special = gguf.SpecialVocab(folder, load_merges=True, n_vocab=config.vocab_size)
    except ValueError as error:
        raise Unsupported(f"its tokenizer cannot be read ({error})") from error
    if not special.chat_template:
        raise Unsupported("it has no chat template, so it is not a chat model")
    if config.model_type == "smollm3":
        # With this tokenizer, llama.cpp would start each prompt with a token that the model was trained without.
        special.add_special_token["bos"] = False
    return Checkpoint(config, tokens, special)


def _parse(shape: type[_Parsed], file: Path) -> _Parsed:
    if not file.is_file():
        raise Unsupported(f"it has no {file.name}")
    try:
        return shape.model_validate_json(file.read_bytes())
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "the content"
        raise Unsupported(f"{where} in {file.name} is not supported ({first['msg']})") from error


def _tokens(tokenizer: _Tokenizer, size: int) -> list[tuple[str, gguf.TokenType]]:
    by_id = {number: (text, gguf.TokenType.NORMAL) for text, number in tokenizer.model.vocab.items()}
    for added in tokenizer.added_tokens:
        by_id[added.id] = (added.content, gguf.TokenType.CONTROL if added.special else gguf.TokenType.USER_DEFINED)
    if by_id.keys() != set(range(size)):
        raise Unsupported(f"its tokenizer has {len(by_id):,} tokens and the model {size:,}")
    return [by_id[number] for number in range(size)]


@dataclass(frozen=True)
class _Tensor:
    name: str
    source: LocalTensor
    format: Format


def convert(checkpoint: Checkpoint, weights: Sequence[Path], file: Path, report: Callable[[int, int], None]) -> None:
    """`report` is given the bytes done and their total."""
    tensors = _plan(checkpoint.config, _read_tensors(checkpoint.config, weights))
    total, done = sum(tensor.source.data_range.size for tensor in tensors), 0
    with closing(gguf.GGUFWriter(file, checkpoint.config.model_type)) as writer:
        _describe_model(writer, checkpoint.config)
        _describe_tokenizer(writer, checkpoint)
        _write_header(writer, tensors)
        for tensor in tensors:
            report(done, total)
            writer.write_tensor_data(gguf.quantize(_values(tensor, checkpoint.config), tensor.format))
            done += tensor.source.data_range.size
    report(total, total)


def _read_tensors(config: Config, weights: Sequence[Path]) -> dict[str, LocalTensor]:
    try:
        found = {name: tensor for file in weights for name, tensor in SafetensorsLocal(file).tensors.items()}
    except (ValueError, KeyError) as error:
        raise Unsupported(f"its weights cannot be read ({error})") from error
    if config.tie_word_embeddings:
        found.pop(_OUTPUT, None)
    shapes = {(name, tensor.shape) for name, tensor in found.items() if _is_readable(tensor)}
    expected = _expected_shapes(config)
    if odd := {name for name, _ in shapes ^ expected.items()} | (found.keys() - expected.keys()):
        raise Unsupported(f"its weights do not match config.json ({listing(sorted(odd), 3)})")
    return found


def _is_readable(tensor: LocalTensor) -> bool:
    place = tensor.data_range
    return tensor.dtype in _STORED and place.offset + place.size <= place.filename.stat().st_size


def _expected_shapes(config: Config) -> dict[str, tuple[int, ...]]:
    width, inner = config.hidden_size, config.intermediate_size
    queries, keys = config.num_attention_heads * config.head_size, config.num_key_value_heads * config.head_size
    layer = {
        "input_layernorm": (width,),
        "self_attn.q_proj": (queries, width),
        "self_attn.k_proj": (keys, width),
        "self_attn.v_proj": (keys, width),
        "self_attn.o_proj": (width, queries),
        "post_attention_layernorm": (width,),
        "mlp.gate_proj": (inner, width),
        "mlp.up_proj": (inner, width),
        "mlp.down_proj": (width, inner),
    }
    tables = [_EMBEDDING] if config.tie_word_embeddings else [_EMBEDDING, _OUTPUT]
    return {
        **dict.fromkeys(tables, (config.vocab_size, width)),
        **{f"model.layers.{n}.{part}.weight": layer[part] for n in range(config.num_hidden_layers) for part in layer},
        "model.norm.weight": (width,),
    }


def _plan(config: Config, sources: dict[str, LocalTensor]) -> list[_Tensor]:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    large = sum(math.prod(source.shape) for source in sources.values()) >= _PARAMETERS_FOR_FOUR_BITS

    def format_of(name: str) -> Format:
        if len(sources[name].shape) == 1:
            return Format.F32
        return Format.Q4_0 if large and name not in (_EMBEDDING, _OUTPUT) else Format.Q8_0

    return [
        _Tensor(f"{names[name.removesuffix('.weight')]}.weight", source, format_of(name))
        for name, source in sources.items()
    ]


def _describe_model(writer: gguf.GGUFWriter, config: Config) -> None:
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_key_length(config.head_size)
    writer.add_value_length(config.head_size)
    writer.add_rope_dimension_count(config.head_size)
    writer.add_rope_freq_base(config.rope_theta)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)


def _describe_tokenizer(writer: gguf.GGUFWriter, checkpoint: Checkpoint) -> None:
    writer.add_tokenizer_model("gpt2")
    pre_tokenizer, _ = _TOKENIZERS[checkpoint.config.model_type]
    writer.add_tokenizer_pre(pre_tokenizer)
    writer.add_token_list([text for text, _ in checkpoint.tokens])
    writer.add_token_types([kind for _, kind in checkpoint.tokens])
    checkpoint.special.add_to_gguf(writer, quiet=True)


def _write_header(writer: gguf.GGUFWriter, tensors: Sequence[_Tensor]) -> None:
    for tensor in tensors:
        shape = gguf.quant_shape_to_byte_shape(tensor.source.shape, tensor.format)
        writer.add_tensor_info(tensor.name, shape, np.dtype(np.uint8), math.prod(shape), tensor.format)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()


def _values(tensor: _Tensor, config: Config) -> NDArray[np.float32]:
    rows = np.asarray(tensor.source.mmap_bytes()).reshape(*tensor.source.shape[:-1], -1)
    values = gguf.dequantize(rows, _STORED[tensor.source.dtype])
    if not tensor.name.endswith((".attn_q.weight", ".attn_k.weight")):
        return values
    # Transformers rotates the two halves of a head against each other, and llama.cpp neighbouring rows.
    return values.reshape(-1, 2, config.head_size // 2, config.hidden_size).swapaxes(1, 2).reshape(values.shape)
