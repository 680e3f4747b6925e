"""The posterior over each child's parents."""
