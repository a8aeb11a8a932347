"""scikit-learn's trees, forests and histogram boosting.

skl2onnx would send a gap down the wrong branch, and round the splits to float32.
"""

from typing import NamedTuple

import numpy as np
from onnx import numpy_helper
from sklearn.base import BaseEstimator
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.utils import get_tags

from .._data.arrays import Array
from .arithmetic import rounded
from .graph import ML_DOMAIN, Tensor
from .table import Table


class Tree(NamedTuple):
    """A tree, with an array entry for each node. Rows with x <= threshold go left."""

    is_leaf: Array
    feature: Array
    threshold: Array
    left: Array
    right: Array
    gap_goes_left: Array
    value: Array  # Its shape is (n_nodes, n_outputs).


def refuse_inexact_splits(name: str, table: Table) -> None:
    """Refuse inexact float32 columns in front of trees that round X to float32.

    On discrete data a value can lie exactly on a split, so its last digit matters. The
    trees' rounding hides the last digits of a float64, but not those of a float32.
    """
    for column in table.columns:
        if column.inexact and column.inexact.is_narrow:
            raise TypeError(
                f"{name} cannot be exported behind {column.inexact.cause} in float32, "
                "whose last digit can decide a split. Pass X in float64, or export the "
                "steps after it."
            )


def forest_probabilities(model: BaseEstimator, table: Table) -> Tensor:
    members = getattr(model, "estimators_", [model])
    _refuse_categorical_splits(model, members)
    refuse_inexact_splits(type(model).__name__, table)
    if not get_tags(model).input_tags.allow_nan:
        table.require_finite()
    trees = [
        Tree(
            tree.children_left < 0,
            tree.feature,
            tree.threshold,
            tree.children_left,
            tree.children_right,
            tree.missing_go_to_left,
            tree.value[:, 0],
        )
        for tree in (member.tree_ for member in members)
    ]
    # scikit-learn's trees round X to float32.
    X = rounded(table.numbers(), np.dtype(np.float32))
    # The votes are divided last, so that a tie among them stays exact.
    return _sum_of_leaves(trees, X) / [[len(trees)]]


def boosted_scores(model: HistGradientBoostingClassifier, table: Table) -> Tensor:
    """A column of scores for each class, or a single column for two classes."""
    _refuse_categorical_splits(model, [model])
    for column in table.columns:
        # The splits are quantiles, so values of the data lie exactly on them.
        if column.inexact:
            raise column.inexact.refusal(type(model).__name__)
    one_hot = np.eye(model.n_trees_per_iteration_)
    fields = ("feature_idx", "num_threshold", "left", "right", "missing_go_to_left")
    trees = [
        Tree._make(
            (
                tree.nodes["is_leaf"] > 0,
                *(tree.nodes[field] for field in fields),
                np.outer(tree.nodes["value"], one_hot[k]),
            )
        )
        for stage in model._predictors
        for k, tree in enumerate(stage)
    ]
    return _sum_of_leaves(trees, table.numbers()) + model._baseline_prediction


def _refuse_categorical_splits(
    model: BaseEstimator, members: list[BaseEstimator]
) -> None:
    if any(getattr(each, "is_categorical_", None) is not None for each in members):
        raise TypeError(
            f"{type(model).__name__} cannot be exported with categorical_features. Put "
            "a OneHotEncoder or an OrdinalEncoder in front of it instead."
        )


def _sum_of_leaves(trees: list[Tree], X: Tensor) -> Tensor:
    """The sum over the trees of the values in each row's leaf.

    ONNX's operator returns float32, so it only finds the number of each leaf. The
    values are then looked up in float64.
    """
    nodes = Tree._make(map(np.concatenate, zip(*trees, strict=True)))
    sizes, is_leaf = [len(tree.is_leaf) for tree in trees], nodes.is_leaf
    owner = np.repeat(np.arange(len(trees)), sizes)
    number = np.concatenate(list(map(np.arange, sizes)))
    attributes = {
        "nodes_treeids": owner,
        "nodes_nodeids": number,
        "nodes_modes": np.where(is_leaf, "LEAF", "BRANCH_LEQ"),
        "nodes_featureids": nodes.feature * ~is_leaf,
        "nodes_truenodeids": nodes.left * ~is_leaf,
        "nodes_falsenodeids": nodes.right * ~is_leaf,
        "nodes_missing_value_tracks_true": nodes.gap_goes_left * ~is_leaf,
        "target_treeids": owner[is_leaf],
        "target_nodeids": number[is_leaf],
        "target_ids": owner[is_leaf],
        "target_weights": number[is_leaf].astype(float),
    }
    leaves = X.op(
        "TreeEnsembleRegressor",
        domain=ML_DOMAIN,
        n_targets=len(trees),
        nodes_values_as_tensor=numpy_helper.from_array(nodes.threshold),
        **{name: values.tolist() for name, values in attributes.items()},
    )
    places = leaves.astype(np.int64).op("Add", np.cumsum([0, *sizes[:-1]]))
    values = X.graph.op("Gather", nodes.value, places)
    return values.op("Transpose", perm=[0, 2, 1]).reduce("ReduceSum").reshape(0, -1)
