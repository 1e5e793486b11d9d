"""What is particular to training a segmenter."""
