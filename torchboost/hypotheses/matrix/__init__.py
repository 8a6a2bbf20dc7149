"""The mistake matrix, which has the operations of a tensor and is never formed."""
