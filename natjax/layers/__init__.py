"""The networks that parts are built from."""
