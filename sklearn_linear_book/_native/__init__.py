"""The compiled kernels: functions of arrays, which decide nothing.

Most of their loops check no index. Cython checks each array's type and layout, and the
caller answers for lengths and for the range of every index.
"""

from importlib.util import find_spec
from pathlib import Path

# Only a checkout has these sources.
for _source in Path(__file__).parent.glob("*.pyx"):
    if find_spec(f"{__name__}.{_source.stem}") is None:
        raise ImportError(
            f"{_source} has not been compiled for this Python. In that checkout, run "
            '"pip install --editable ." or "make kernels"; both need a C compiler. To '
            "use a copy that is installed already, start Python in another folder."
        )
