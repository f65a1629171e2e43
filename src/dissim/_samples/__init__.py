"""From samples to moments, in one streaming pass.

`layouts` reads the user's arguments into a `source`, which hands out pieces that the kernels can
read. `objects` and `table` share the pieces among the workers, and `groups` numbers the groups.
"""
