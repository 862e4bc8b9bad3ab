torchtrace_add_layer(base
  SOURCES file.cc ranges.cc status.cc text.cc units.cc
  PUBLIC absl::btree absl::cord absl::flat_hash_map absl::flat_hash_set absl::status absl::statusor
         absl::strings absl::time ${torchtrace_fmt}
  PRIVATE PkgConfig::utf8proc)
