"""What is kept on disk. Every later release must be able to open it."""
