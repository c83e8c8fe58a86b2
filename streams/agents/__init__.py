"""The worker's two jobs: tutoring and refitting."""
