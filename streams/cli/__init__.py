"""The kst-tutor command."""
