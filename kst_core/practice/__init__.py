"""What to practise once the assessment has placed the learner."""
