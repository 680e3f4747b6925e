"""The factored front end: one stage of variables that is repeated (Xu and Tewari, section 2.2)."""
