"""Compile the kernels. All other settings are in pyproject.toml."""

from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

NATIVE = Path("sklearn_linear_book/_native")
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "initializedcheck": False,
    "cdivision": True,
    "auto_pickle": False,
}
# These let loops vectorise, and change no result. There is no -march, so that a wheel
# runs on any processor, and no -ffast-math, as the kernels rely on rounding and on NaN.
GNU_FLAGS = ["-O3", "-g0", "-fno-wrapv", "-fno-math-errno", "-fno-trapping-math"]


class BuildKernels(build_ext):
    def build_extension(self, extension):
        if self.compiler.compiler_type != "msvc":
            extension.extra_compile_args = GNU_FLAGS
        super().build_extension(extension)


kernels = Extension(
    "*",
    [f"{NATIVE.as_posix()}/*.pyx"],
    include_dirs=[str(NATIVE)],
    depends=[header.as_posix() for header in sorted(NATIVE.glob("*.h"))],
)
setup(
    ext_modules=cythonize([kernels], build_dir="build", compiler_directives=DIRECTIVES),
    cmdclass={"build_ext": BuildKernels},
)
