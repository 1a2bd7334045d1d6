"""The scikit-learn classes: thin translations to the layers below them."""
