"""Product classification from titles: the models, BYOL pretraining and the model comparison."""
