"""An encoder and a decoder, put together."""
