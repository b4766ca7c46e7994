"""Which rows are held out: the seal on the test rows, and folds."""
