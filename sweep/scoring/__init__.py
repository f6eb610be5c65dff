"""Users' own classifiers, scored by what they do to w."""
