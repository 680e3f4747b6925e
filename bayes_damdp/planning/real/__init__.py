"""Planning and acting where states, actions or contexts are real numbers."""
