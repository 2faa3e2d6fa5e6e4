"""What a user's columns and labels mean. The language, specs, models and densities share these rules."""
