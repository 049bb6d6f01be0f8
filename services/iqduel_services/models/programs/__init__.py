"""Other frameworks' networks as Keras layers, which run them from a table of plain operations.

Serving one needs nothing but TensorFlow, whatever was needed to read its file.
"""
