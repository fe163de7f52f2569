# The writer joins as weft_bundle_writer; the reader is part of the runtime.
