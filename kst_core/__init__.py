"""The tutor's models as a library: no servers, no clock."""
