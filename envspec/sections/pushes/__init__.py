"""The section `pushes`: forces and changes of velocity that disturb bodies during an episode."""
