"""Compile every ``src_c/*.pyx`` once for each instruction set.

Three variables help in development; all take their default when unset.

FASTPROB_BUILD_MODULES   comma-separated modules to compile, such as ``sweep,special``
FASTPROB_BUILD_LEVELS    comma-separated instruction sets; ``emulated`` runs AVX-512's vector
                         width in scalar code on any machine
FASTPROB_SANITIZE        1 adds bounds checks, AddressSanitizer and UBSan
"""

import os
import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup

SOURCES = Path("src_c")
SANITIZE = os.environ.get("FASTPROB_SANITIZE") == "1"
GENERATED = Path("build", "cython-sanitize" if SANITIZE else "cython")
MSVC = sys.platform == "win32"
TARGET = os.environ.get("ARCHFLAGS") or sysconfig.get_platform()
X86 = ("x86_64" in TARGET or "amd64" in TARGET) and "arm64" not in TARGET

ALL_MODULES = sorted(path.stem for path in SOURCES.glob("*.pyx"))
ALL_LEVELS = ["baseline", "avx2", "avx512"] if X86 else ["baseline"]
LEVEL_FLAGS = {
    "baseline": [],
    "avx2": ["/arch:AVX2", "/D__FMA__"] if MSVC else ["-march=x86-64-v3"],
    "avx512": ["/arch:AVX512"] if MSVC else ["-march=x86-64-v4"],
    "emulated": ["-DXSIMD_WITH_EMULATED=1"],
}

if MSVC:
    COMPILE_FLAGS = ["/O2", "/std:c++17", "/bigobj", "/utf-8", "/D_USE_MATH_DEFINES="]
else:
    # Hidden visibility keeps each level's inline functions in its own shared object. Products
    # are fused only where the source says `fma`, so a row's result is the same in every loop.
    COMPILE_FLAGS = ["-O3", "-g0", "-std=c++17", "-fvisibility=hidden", "-fno-math-errno"]
    COMPILE_FLAGS += ["-ffp-contract=off", "-fno-wrapv"]
    # GCC warns thousands of times about its own AVX-512 headers, and on Arm about an old ABI.
    COMPILE_FLAGS += ["-Wno-uninitialized", "-Wno-psabi"]
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
SANITIZE_FLAGS = ["-O1", "-g1", "-D_GLIBCXX_ASSERTIONS", *SANITIZERS] if SANITIZE else []

DIRECTIVES = {
    "language_level": 3,
    "boundscheck": SANITIZE,
    "initializedcheck": SANITIZE,
    "wraparound": False,
    "cdivision": True,
    "binding": False,
    "auto_pickle": False,
}

# Makes `cdef inline` binding: register-blocked loops unroll only once their sizes are inlined.
PREAMBLE = """\
#ifdef _MSC_VER
#define CYTHON_INLINE __forceinline
#elif !defined(__SANITIZE_ADDRESS__)  // Instrumented, the unrolled loops take minutes to compile.
#define CYTHON_INLINE inline __attribute__((always_inline))
#endif
"""


def chosen(variable: str, default: list[str]) -> list[str]:
    return os.environ[variable].split(",") if os.environ.get(variable) else default


def source_for_level(generated: Path, level: str) -> Path:
    """Copy generated C++, renaming its module, and the modules that it cimports, for a level."""
    text = generated.read_text("utf-8")
    for name in ALL_MODULES:
        text = text.replace(f"PyInit_{name}(", f"PyInit_{name}_{level}(")
        for use in ("ImportModule(", "ItemString(modules, "):
            text = text.replace(f'{use}"{name}"', f'{use}"fastprob._kernels.{name}_{level}"')
    source = generated.with_stem(f"{generated.stem}_{level}")
    if not source.exists() or source.read_text("utf-8") != PREAMBLE + text:
        source.write_text(PREAMBLE + text, "utf-8")
    return source


def level_extensions(module: str) -> list[Extension]:
    """Translate one module to C++, and describe a shared object for each level."""
    (translated,) = cythonize(
        Extension(module, [str(SOURCES / f"{module}.pyx")], language="c++"),
        build_dir=str(GENERATED),
        include_path=[str(SOURCES)],
        compiler_directives=DIRECTIVES,
    )
    levels = ["baseline"] if module == "cpu" else chosen("FASTPROB_BUILD_LEVELS", ALL_LEVELS)
    return [
        Extension(
            f"fastprob._kernels.{module}_{level}",
            [str(source_for_level(Path(translated.sources[0]), level))],
            depends=[str(header) for header in SOURCES.glob("*.h")],
            include_dirs=[str(SOURCES), numpy.get_include(), xsimd_folder()],
            define_macros=[("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION")],
            extra_compile_args=COMPILE_FLAGS + LEVEL_FLAGS[level] + SANITIZE_FLAGS,
            extra_link_args=SANITIZE_FLAGS,
            language="c++",
        )
        for level in levels
    ]


def xsimd_folder() -> str:
    return find_spec("pythran").submodule_search_locations[0]


modules = chosen("FASTPROB_BUILD_MODULES", ALL_MODULES)
setup(
    ext_modules=[extension for module in modules for extension in level_extensions(module)],
    options={"build_ext": {"parallel": os.cpu_count()}},
)
