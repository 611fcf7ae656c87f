"""The value types that pass between stages, the errors, and plug-in look-up."""
