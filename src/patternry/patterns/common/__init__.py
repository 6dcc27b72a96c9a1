"""What several families of patterns use."""
