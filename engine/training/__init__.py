"""Labelled scenes in, a model file out: plan, split, sample, fit, validate, save."""
