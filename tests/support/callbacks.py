"""A callback that records each iterate."""

from sklearn.callback import FitCallback


class Watcher(FitCallback):
    def __init__(self, action=lambda seen: False):
        self.action, self.scores = action, []

    def on_fit_task_end(self, estimator, context, *, X=None, fitted_estimator=None):
        if context.task_name == "iteration":
            self.scores.append(fitted_estimator.decision_function(X))
            return self.action(len(self.scores))
