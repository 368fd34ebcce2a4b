/* Keeps RocksDB and libtorch from using our copies of inline functions, whose allocations fail. */
{ global: __wrap_*; local: *; };
