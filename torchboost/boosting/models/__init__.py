"""The weighted votes that boosting returns."""
