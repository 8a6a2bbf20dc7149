"""What surrounds the mathematics: input checks, shards, checkpoints, memory budgets and files."""
