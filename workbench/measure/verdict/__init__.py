"""Whether a result is right.

`tolerance` says what the reference alone allows, `elements` holds an array against that, and `reruns` settles the
elements that cancellation might explain. `judge` joins them, or the case's own tolerance or `custom` function, into a
`Check`; `patterns` describes a failure.
"""
