"""The compiled inner loops of the samplers, in float64."""
