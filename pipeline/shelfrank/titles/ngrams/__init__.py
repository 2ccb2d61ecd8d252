"""Classifiers on character and word n-grams: the models `bow`, `svm` and `blend`."""
