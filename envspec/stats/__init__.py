"""What a training run gathers and a checkpoint stores: the normalization statistics, the counts and the levels."""
