"""What every layer speaks: errors, findings, the task, blocks, families and metrics."""
