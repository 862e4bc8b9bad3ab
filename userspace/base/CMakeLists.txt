torchtrace_add_layer(base
  SOURCES file.cc status.cc text.cc units.cc
  PUBLIC absl::cord absl::flat_hash_map absl::flat_hash_set absl::status absl::statusor
         absl::strings absl::time fmt::fmt
  PRIVATE PkgConfig::utf8proc)
