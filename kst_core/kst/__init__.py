"""Knowledge Space Theory: structures, inference and question policies."""
