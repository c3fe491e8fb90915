"""The module's self-tests, which use it as a person does."""
