"""What happens between training steps, apart from the EMA."""
