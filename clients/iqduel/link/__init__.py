"""What a perturbation costs the sender's own link, worked out from the clean waveform alone."""
