"""Compile the kernels. All other settings are in pyproject.toml."""

import os
import re
import shlex
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.modified import newer_group

NATIVE = Path("sklearn_linear_book/_native")
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "initializedcheck": False,
    "cdivision": True,
    "auto_pickle": False,
    "autotestdict": False,
}
# These let loops vectorise, and change no result. There is no -march, so that a wheel
# runs on any processor, and no -ffast-math, as the kernels rely on rounding and on NaN.
GNU_FLAGS = ["-O3", "-g0", "-fno-wrapv", "-fno-math-errno", "-fno-trapping-math"]
GNU_FLAGS += ["-fopenmp-simd"]  # for SUM_IN_ANY_ORDER of compiler.h
# These come last, so unlike CFLAGS they can override the flags above.
OWN_FLAGS = shlex.split(os.environ.get("LINEAR_BOOK_CFLAGS", ""))


def included_by(source: Path) -> set[Path]:
    """The headers and .pxd files that a source names, directly or through others."""
    found, pending = set(), [source]
    while pending:
        text = pending.pop().read_text(encoding="utf-8")
        headers = re.findall(r'(?:include|extern from) "(.+)"', text)
        cimports = " ".join(re.findall(r".*\bcimport\b.*", text))
        modules = [source.stem, *re.findall(r"\w+", cimports)]
        named = {NATIVE / name for name in headers + [f"{m}.pxd" for m in modules]}
        new = {path for path in named - found if path.exists()}
        found |= new
        pending += new
    return found


def kernel(source: Path) -> Extension:
    return Extension(
        ".".join(source.with_suffix("").parts),
        [source.as_posix()],
        include_dirs=[str(NATIVE)],
        depends=["setup.py", *sorted(path.as_posix() for path in included_by(source))],
    )


class BuildKernels(build_ext):
    """Compile on every core, and only the kernels whose sources have changed.

    An editable install builds in a new folder each time, so setuptools by itself would
    compile them all again.
    """

    def run(self):
        every = self.extensions
        self.extensions = [each for each in every if self.force or self.is_stale(each)]
        self.parallel = self.parallel or os.cpu_count() or 1
        in_c = cythonize(
            self.extensions,
            build_dir="build",
            compiler_directives=DIRECTIVES,
            force=True,
            nthreads=min(self.parallel, len(self.extensions)),
        )
        sources = {each.name: each.sources for each in in_c}
        for extension in self.extensions:
            extension.sources = sources[extension.name]
        super().run()
        self.extensions = every

    def is_stale(self, extension):
        built = self.get_ext_fullpath(extension.name)
        return newer_group(extension.sources + extension.depends, built)

    def build_extension(self, extension):
        is_gnu = self.compiler.compiler_type != "msvc"
        extension.extra_compile_args = (GNU_FLAGS if is_gnu else []) + OWN_FLAGS
        super().build_extension(extension)


if __name__ == "__main__":  # Cython's worker processes may import this file.
    setup(
        ext_modules=[kernel(source) for source in sorted(NATIVE.glob("*.pyx"))],
        cmdclass={"build_ext": BuildKernels},
    )
