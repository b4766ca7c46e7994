"""What is learned by fitting an estimator again to other rows."""
