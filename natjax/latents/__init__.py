"""What a parallel decoder is told before it writes."""
