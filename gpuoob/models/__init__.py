"""Fitted models as ensembles: one adapter per library, and the checks that X, y and the bags are the model's."""
