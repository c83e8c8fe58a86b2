"""The tutor as a service on Kafka and Redis."""
