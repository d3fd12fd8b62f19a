"""The Python interface: scikit-learn estimators, trained models, and opening stored files."""
