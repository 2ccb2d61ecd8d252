"""The schema of each JSON file in a saved model, at the current format version.

A field's JSON key is part of the format. To rename a field, keep its key with
`msgspec.field(name=...)`. To change a key or its meaning, raise the kind's version in
`storage.migrations` and add a migration there.
"""
