"""Quality and speed."""
