"""What is particular to training a detector."""
