"""Metrics, confidence intervals, submissions, TREC files and the HTML report."""
