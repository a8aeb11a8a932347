"""Steps for any norm as the penalty, which is known only by its `prox` and `violation`.

Accelerated proximal gradient descent minimises the model of `norm_steps.py`.

References
----------
* Beck, A. and Teboulle, M. (2009). A fast iterative shrinkage-thresholding algorithm
  for linear inverse problems. SIAM Journal on Imaging Sciences 2, 183–202.
* O'Donoghue, B. and Candès, E. (2015). Adaptive restart for accelerated gradient
  schemes. Foundations of Computational Mathematics 15, 715–732.
"""

import numpy as np
from scipy.linalg import eigvalsh

from ..._data.arrays import Array
from .norm_steps import NormSteps, ReducedModel

_MAX_ITERATIONS = 5000  # One step's descent is cut off here, and the next step goes on.
_CHECK_EVERY = 10  # The model's gap is computed once in so many iterations.


class ProximalGradientSteps(NormSteps):
    finest_tol = 1e-10  # The descent works on the weights, and has their rounding.

    def minimize_reduced(self, model: ReducedModel) -> Array:
        step = 1 / (eigvalsh(model.H).max(initial=0.0) or 1.0)
        V = ahead = start = model.start
        n_since_restart = 0
        for n_done in range(1, _MAX_ITERATIONS + 1):
            downhill = ahead - step * model.gradient_after(ahead - start)
            last, V = V, model.norm.prox(downhill, step)
            if n_done % _CHECK_EVERY == 0 and model.is_enough(
                V - start, model.gradient_after(V - start)
            ):
                break
            # The momentum starts anew whenever it leads uphill.
            n_since_restart = (
                0 if np.vdot(ahead - V, V - last) > 0 else n_since_restart + 1
            )
            ahead = V + n_since_restart / (n_since_restart + 3) * (V - last)
        return V - start
