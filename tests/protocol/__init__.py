"""Raw Kafka requests, for comparing two brokers' answers."""
