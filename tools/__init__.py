"""Programs for working on wherry: none of them ships in the package."""
