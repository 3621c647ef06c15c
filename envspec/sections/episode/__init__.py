"""The section `episode`: when episodes end."""
