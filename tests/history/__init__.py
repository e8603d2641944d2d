"""A workload in the manner of Jepsen's for Kafka, and the checker of what it observed."""
