"""What a kernel is for, by its name: for recorded and imported traces alike.

Only the function's own name and its namespaces count. The types of its arguments say nothing of what it does.
"""

import functools
import re

from overlaptrace.trace.functions import without_templates

# ROCm's runtime does some copies and fills with kernels of its own.
_RUNTIME_KERNEL = re.compile(r"__amd_rocclr_(copy|fill)")
_MANGLED = re.compile(r"_Z(?:TS)?Z*N?K?")
_MANGLED_PART = re.compile(r"L?(\d{1,4})")
# Compilers name an anonymous namespace after its file.
_AFTER_A_FILE = ("_GLOBAL__N", "_INTERNAL")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")


def _any_of(*patterns: str) -> re.Pattern[str]:
    """For the result of `_words`. Each pattern begins at a word, and a space in it may be absent."""
    return re.compile(rf"\b({'|'.join(patterns).replace(' ', ' ?')})")


_COMMUNICATES = _any_of(
    r"nccl|rccl|msccl|one ccl|ccl\b|nvshmem|roc shmem|deep ep\b|hybrid ep\b|mori\b|quick reduce",
    r"c 10 d\b|symmetric memory|multimem",  # PyTorch
    r"k?userbuffers",  # Transformer Engine
    r"cross device reduce",  # vLLM and SGLang
    r"moe a 2 a (lamport )?(dispatch|combine)",  # TensorRT-LLM and FlashInfer
    r"on stream kernel",  # NVSHMEM's collectives
    r"all reduce|all gather|all (to|2) all|reduce scatter|send recv",
)
_PRODUCT = _any_of(r"[a-z]?gemm|gemv|matmul|nvjet|cijk|xmma|cutlass")
_FUSED = _any_of(r"(ag|a 2 a) gemm|gemm (rs|ar|a 2 a)\b|mega moe")
_LOCAL = _any_of(
    r"^(at native|at cuda|cub|thrust|rocprim|hipcub|cudnn|miopen)\b",
    r"^triton (poi|red|per|tem|for|spl)\b",  # Inductor names these after their neighbours in the graph
    r"(block|warp|thread) all reduce",
    r"get dispatch layout",  # DeepEP counts tokens in it
    r"^amd rocclr",
)
_COPIES = _any_of(r"copy|memcpy|memset|fill|elementwise|cast\b")


def _mangled_parts(name: str, at: int) -> list[str]:
    parts = []
    while length := _MANGLED_PART.match(name, at):
        at = length.end() + int(length[1])
        parts.append(name[length.end() : at])
    return parts


def function_name(name: str) -> str:
    """With its namespaces, but with no types. `name` may be mangled, or cut short."""
    if mangled := _MANGLED.match(name):
        parts = _mangled_parts(name, mangled.end())
    else:
        words = [word for word in re.split(r"[(<\[]", without_templates(name))[0].split() if "/" not in word]
        parts = words[-1].removesuffix(".kd").split("::") if words else []
    return "::".join(part for part in parts if part and not part.startswith(_AFTER_A_FILE))


def _words(name: str) -> str:
    return " ".join(_WORD.findall(name)).lower()


def work_kind(name: str) -> str:
    """The kind of Trace.device_work that a kernel of this name is."""
    found = _RUNTIME_KERNEL.match(name)
    return {"copy": "copy", "fill": "memset"}[found[1]] if found else "kernel"


@functools.lru_cache(1 << 14)
def is_communication(name: str) -> bool:
    """Also with a norm or a cast fused to it, which takes little of its time."""
    words = _words(function_name(name))
    return bool(_COMMUNICATES.search(words)) and not (_LOCAL.search(words) or _PRODUCT.search(words))


def may_communicate(name: str) -> bool:
    """Of a kernel that a collective launched: whether it may be more than a copy or a sum beside it."""
    words = _words(function_name(name))
    return is_communication(name) or not any(own.search(words) for own in (_LOCAL, _PRODUCT, _COPIES))


@functools.lru_cache(1 << 14)
def is_fused(name: str) -> bool:
    """A matrix product that communicates too. It counts as compute, since no trace tells the two apart."""
    own = _words(function_name(name))
    # CUTLASS has one entry point for all its kernels, which differ in their template's argument.
    words = _words(name) if own.startswith("cutlass") else own
    fuses = _FUSED.search(words) or (_PRODUCT.search(words) and _COMMUNICATES.search(words))
    return bool(fuses) and not _LOCAL.search(own)
