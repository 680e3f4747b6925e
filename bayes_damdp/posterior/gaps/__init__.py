"""Missing states, inferred by data augmentation (Tanner and Wong, 1987).

A Gibbs sampler alternates between a model, given the completed log, and the missing values, given that model.
"""
