"""What happens at each stage, and the verdict."""
