"""The worker's jobs: tutoring, refitting, archiving, and taking over from an earlier release."""
