"""The three ways of sending points through the stages: all of them, landmarks, or a stream."""
