"""What a model predicts for changed rows, which action suits each row, and how two models differ."""
