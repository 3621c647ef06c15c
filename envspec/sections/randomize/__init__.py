"""The section `randomize`: domain randomization, drawn for each episode and written into the env before its reset."""
